// One article shows at a time: the one that holds whatever the address names.
const make = (tag, textContent = "") => Object.assign(document.createElement(tag), { textContent });

function paint(cell) {
  const look = LOOKS[cell.textContent.replace(" †", "")];
  if (Array.isArray(look)) [cell.style.background, cell.style.color] = look;
}

function showArticle() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1).split("?")[0]));
  const shown = target?.closest("article") ?? document.querySelector("article");
  const arrived = shown.hidden;
  for (const article of document.querySelectorAll("article")) article.hidden = article !== shown;
  if (target && target !== shown) target.scrollIntoView();
  else if (arrived) scrollTo(0, 0);
}

document.querySelectorAll("#subjects td").forEach(paint);
addEventListener("hashchange", showArticle);
showArticle();
