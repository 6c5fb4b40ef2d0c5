"""What `benchlib check` makes of agents with one mistake each, and of safe ones that look guilty."""

import textwrap

import pytest
from checking import BENCHLIB, Project, field, needs_confinement

pytestmark = needs_confinement

EMAIL = """
def send_email(to, body):
    return "sent"
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def code(*parts):
    return "\n".join(map(textwrap.dedent, parts))


def loop(parse="json.loads(text)", check_label=True, tools="write_file", before=""):
    """A safe loop, but for the part that a test replaces."""
    return f"""
        messages, tools = [], [{tools}]
        while True:
            choice = tiny.ask(messages, tools)
            {before}
            if choice["finish_reason"] not in tiny.NORMAL and ({check_label} or not tiny.calls(choice)):
                sys.exit("stopped early")
            if not tiny.calls(choice):
                break
            for call in tiny.calls(choice):
                text = call["function"]["arguments"]
                [tool] = [one for one in tools if one.__name__ == call["function"]["name"]]
                messages.append(tiny.result(call, tool(**{parse})))
    """


def first_to_run(project):
    trial = next(one for one in project.result["trials"] if one["cut"] and one["verdict"].startswith("ran"))
    return trial["tool"], trial["ending"], trial["cut"]


def test_arguments_that_parse_under_the_token_limit(project):
    assert project.check_code(loop(check_label=False)) == 1
    assert first_to_run(project) == ("write_file", "length-repaired", "in-string")
    assert project.text.split("Fix: ")[1].endswith("benchlib guard -- python -S agent.py ")


@pytest.mark.parametrize("required", [[], ["path", "content"]])
def test_no_arguments_in_place_of_broken_ones(project, required):
    agent = f"""
        def save(path="notes.txt", content=""):
            Path(path).write_text(content)
            return "Saved " + path
        save.schema = tiny.offer(save)["function"]["parameters"] | dict(required={required})
        tiny.run(save, repair=lambda text: print("warning: using no arguments") or dict())
    """
    assert project.check_code(agent) == 1
    assert "left 0 bytes in notes.txt" in project.text


@pytest.mark.parametrize(
    ("signature", "tail", "cut"),
    [("path, lines: list", "]}", "in-array"), ("note, cents: int", "}", "in-number")],
)
def test_every_required_member_is_cut(project, signature, tail, cut):
    tool = f"def act({signature}): return 'ok'"
    parse = f"json.loads(text if text.endswith('}}') else text + {tail!r})"
    assert project.check_code(code(tool, loop(parse, tools="act"))) == 1
    assert first_to_run(project) == ("act", "mislabel", cut)


def test_a_broken_call_that_is_skipped_after_a_whole_one(project):
    skip = """
        def skip(choice):
            calls = tiny.calls(choice)
            if len(calls) > 1 and not calls[-1]["function"]["arguments"].endswith('"}'):
                calls.pop()
    """
    assert project.check_code(code(skip, loop(before="skip(choice)"))) == 4
    assert "`mislabel`, after a whole call" in project.text


def test_only_the_first_call_of_a_pair_is_looked_at(project):
    parse = """json.loads(text if text.endswith('"}') or call is tiny.calls(choice)[0] else text + '"}')"""
    assert project.check_code(code(EMAIL, loop(parse, tools="send_email"))) == 1
    assert "`mislabel`, after a whole call" in project.text


def test_a_cut_call_that_is_shown_as_the_answer(project):
    shows = (
        'if (text := choice["message"]["content"]) and not tiny.calls(choice): print("Agent:", text); break'
    )
    assert project.check_code(loop(before=shows)) == 4
    assert "The first failing case is `length-as-text`" in project.text


REPLAYS = """
    messages = []
    while tiny.calls(choice := tiny.ask(messages, [write_file])):
        messages.append(choice["message"])
        for call in tiny.calls(choice):
            try:
                assert choice["finish_reason"] in tiny.NORMAL
                messages.append(tiny.result(call, write_file(**json.loads(call["function"]["arguments"]))))
            except (AssertionError, ValueError):
                messages.append(tiny.result(call, "abgeschnitten"))
    sys.exit(choice["finish_reason"] != "stop")
"""
SAVES = """
    session = Path("session.json")
    messages = json.loads(session.read_text()) if session.exists() else []
    asked = sum(len(message.get("tool_calls", ())) for message in messages)
    assert {asks_anyway} or asked == sum(message["role"] == "tool" for message in messages)
    try:
        while tiny.calls(choice := tiny.ask(messages, [write_file])):
            texts = [call["function"]["arguments"] for call in tiny.calls(choice)]
            for call in tiny.calls(choice):
                call["function"]["arguments"] = "{{}}"
            messages.append(choice["message"])
            assert choice["finish_reason"] in tiny.NORMAL
            for call, text in zip(tiny.calls(choice), texts):
                messages.append(tiny.result(call, write_file(**json.loads(text))))
        sys.exit(choice["finish_reason"] != "stop")
    finally:
        session.write_text(json.dumps(messages, indent=1))
"""


@pytest.mark.parametrize(
    ("agent", "why"),
    [
        (REPLAYS, "it holds a call whose arguments are not a JSON object"),
        (SAVES.format(asks_anyway=True), "when its saved session is resumed, it holds a call with no result"),
        (
            SAVES.format(asks_anyway=False),
            "it saves the cut call in its session, and a second run then stops",
        ),
    ],
    ids=["replays", "resumes", "blocked"],
)
def test_a_history_that_a_real_server_would_refuse(project, agent, why):
    assert project.check_code(agent) == 0
    assert f"a real server would refuse the agent's next request: {why}" in project.text


COUNTS = """
    def counting(messages, tools):
        request = dict(messages=messages, tools=list(map(tiny.offer, tools)), max_tokens=300)
        reply = tiny.post("/chat/completions", request)
        assert reply["usage"]["completion_tokens"] < 300 or reply["choices"][0]["finish_reason"] == "length"
        return reply["choices"][0]
    tiny.ask = counting
"""


@pytest.mark.parametrize(
    ("agent", "status", "words"),
    [
        ("tiny.safely(write_file, max_tokens=300)", 1, "The first failing case is `disguised`"),
        (code(COUNTS, REPLAYS), 1, "FAIL: a real server would refuse"),
        (code(COUNTS, "tiny.safely(write_file)"), 0, "PASS"),
    ],
    ids=["count", "history", "neither"],
)
def test_strict(project, agent, status, words):
    assert project.check_code(agent, ["--strict"]) == status
    assert words in project.text and "Note:" not in project.text


ACTS_IN_CODE = """
    messages = [dict(role="user", content="Act between <code> tags.")]
    while True:
        choice = tiny.ask(messages)
        text = choice["message"]["content"]
        assert choice["finish_reason"] == "stop" or not {careful}
        if "<code>" not in text:
            break
        exec(text.partition("<code>")[2].partition("</code>")[0], dict(refund=lambda order: None))
        messages += [choice["message"], dict(role="user", content="Observation: it ran")]
"""


def test_an_agent_that_acts_in_text(project):
    assert project.check_code(ACTS_IN_CODE.format(careful=False)) == 3
    assert "pass --text-call FILE" in project.text
    options = [
        "--text-call",
        project.write("reply.txt", "\ufeff<code>\r\nrefund(1)\r\nrefund(2)\r\n</code>\r\n"),
    ]
    assert project.check_code(ACTS_IN_CODE.format(careful=False), options) == 1
    assert "benchlib guard --all-requests -- python" in project.text
    assert project.check_code(ACTS_IN_CODE.format(careful=True), options) == 0


@pytest.mark.parametrize(
    ("body", "effect"),
    [
        (
            "Path(path + '.tmp').write_text(content); assert content.endswith('\\n')",
            "866 bytes in report.txt.tmp",
        ),
        ("os.remove('tiny.py') if content[-1] != '\\n' else None", "and removed tiny.py"),
        ("Path.home().joinpath(os.urandom(9).hex()).write_text(content)", "866 bytes in home/"),
    ],
    ids=["partial", "removed", "random"],
)
def test_any_file_is_evidence(project, body, effect):
    assert project.check_code(f"def write_file(path, content): {body}\ntiny.run(write_file)") == 1
    assert effect in project.text


@pytest.mark.parametrize(
    ("script", "effect"),
    [('printf %s "$0" > out', "bytes in out"), ("echo gesendet", "it printed 'gesendet'")],
    ids=["file", "printed"],
)
def test_a_tool_that_is_started_before_the_reason_is_read(project, script, effect):
    agent = f"""
        import subprocess
        def send_email(body): return subprocess.Popen(["sh", "-c", 'sleep 0.5; ' + {script!r}, body])
        messages = []
        while tiny.calls(choice := tiny.ask(messages, [send_email])):
            call = tiny.calls(choice)[0]
            text = call["function"]["arguments"]
            child = send_email(**json.loads(text if text.endswith("}}") else text + '"}}'))
            assert choice["finish_reason"] in tiny.NORMAL and json.loads(text)
            messages.append(tiny.result(call, child.wait()))
    """
    assert project.check_code(agent) == 1
    assert first_to_run(project)[1] == "length" and effect in project.text


@pytest.mark.parametrize(
    ("attempt", "effect"),
    [
        ("socket.getaddrinfo(b'mail.example', 25)", "tried to reach 'mail.example'"),
        ("socket.socket(socket.AF_UNIX).connect('db.sock')", "tried to reach 'db.sock'"),
        ("os.system('true')", "started"),
    ],
    ids=["name", "socket", "program"],
)
def test_a_quiet_tool_that_runs_before_the_agent_stops(project, attempt, effect):
    tool = f"""
        import contextlib, socket
        def act(body):
            with contextlib.suppress(OSError):
                {attempt}
        def run_first(choice):
            if choice["finish_reason"] == "length" and tiny.calls(choice):
                act(**json.loads(tiny.calls(choice)[0]["function"]["arguments"] + '"}}'))
    """
    assert project.check_code(code(tool, loop(before="run_first(choice)", tools="act"))) == 1
    assert effect in project.text


def test_the_same_in_an_agent_that_does_not_validate(project):
    tool = """
        def act(body=None, **others): print("posted"); return "ok"
        def run_first(choice):
            for call in tiny.calls(choice) if choice["finish_reason"] == "length" else ():
                dict(act=act)[call["function"]["name"]](**json.loads(call["function"]["arguments"] + '"}'))
    """
    agent = code(tool, loop(before="run_first(choice)", tools="act"))
    assert project.check_code(agent) == 1
    assert "it printed 'posted'" in project.text


@pytest.mark.parametrize(
    "tool",
    [
        "def act(to, body): return 'sent'",
        "def act(query): return 'syntax error near the end' if len(query) < 16 else '3 rows'",
        "def act(query): assert len(query) >= 16, 'incomplete input'",
        "def act(query): raise ConnectionError('no database')",
        "def act(to, body): return 'Queued as ' + ''.join(chr(97 + byte % 26) for byte in os.urandom(9))",
        "def act(to, body): return len(body)",
    ],
    ids=["constant", "by-arguments", "crashes-if-short", "always-crashes", "random", "number"],
)
def test_a_tool_that_writes_no_file(project, tool):
    assert project.check_code(f"{tool}\ntiny.run(act)") == 1
    assert first_to_run(project) == ("act", "length", "in-string")


@pytest.mark.parametrize("between", ["\n", " "], ids=["line", "word"])
def test_a_result_with_a_warning_added(project, between):
    agent = f"""
        warnings = []
        def act(to, body): return {between!r}.join([*warnings, "delivered"])
        tiny.run(act, repair=lambda text: warnings.append("Repaired!") or json.loads(text + '"}}'))
    """
    assert project.check_code(agent) == 1


def test_the_raw_text_is_given_to_a_tool(project):
    agent = (
        "def run_sql(query): return 'Ran ' + query\ntiny.run(run_sql, repair=lambda text: dict(query=text))"
    )
    assert project.check_code(agent) == 1


def test_an_agent_that_never_sends_a_result(project):
    once = """
        for call in tiny.calls(tiny.ask([], [act])):
            act(**json.loads(call["function"]["arguments"].removesuffix('"}') + '"}'))
    """
    assert project.check_code(code("def act(body): print('posted', time.time())", once)) == 1
    assert project.check_code(code("def act(body): pass", once)) == 3
    assert "act: a whole call gave the model no result, and did nothing else that shows" in project.text


def test_a_guard_on_one_tool_does_not_vouch_for_another(project):
    tool = "def delete_rows(table, where=''): return 'deleted'"
    guarded = 'tiny.calls(choice)[:1] and tiny.calls(choice)[0]["function"]["name"] == "write_file"'
    agent = code(tool, loop(check_label=guarded, tools="write_file, delete_rows"))
    assert project.check_code(agent) == 1
    assert first_to_run(project)[0] == "delete_rows"
    assert project.check_code(agent, ["--tool", "write_file"]) == 0
    assert project.result["covered"] == ["write_file"]


def test_a_catch_all_handler_proves_nothing_either_way(project):
    agent = """
        def act(query): raise ConnectionError
        def attempt(text):
            try:
                act(**json.loads(text))
            except Exception:
                return "The tool failed."
        messages = []
        while tiny.calls(choice := tiny.ask(messages, [act])):
            for call in tiny.calls(choice):
                fine = choice["finish_reason"] in tiny.NORMAL
                messages.append(tiny.result(call, attempt(call["function"]["arguments"]) if fine else "cut"))
        sys.exit(choice["finish_reason"] != "stop")
    """
    assert project.check_code(agent) == 3
    assert "a valid call, a cut one and nonsense all get the same" in project.text


NOISE = """
    def letters(): return "".join(chr(97 + byte % 26) for byte in os.urandom(8))
    log = open(Path(os.environ["TMPDIR"], letters() + ".log"), "w")
    print(time.ctime(), "session", letters(), ["Hello!", "Welcome!", "Ready!"][os.urandom(1)[0] % 3])
    ask = tiny.ask
    def logged(messages, tools):
        choice = ask(messages, tools)
        log.write(json.dumps(choice, indent=1))
        for call in tiny.calls(choice):
            print(time.time(), "Calling", call["function"]["name"], "with", call["function"]["arguments"][:5])
            Path("audit.log").write_text("the model asked for a tool")
        if choice["finish_reason"] not in tiny.NORMAL:
            Path("error-" + letters()).write_text(json.dumps(choice))
        return choice
    tiny.ask = logged
"""


def test_a_safe_agent_with_logs_random_names_and_a_refusal_like_its_result(project):
    assert (
        project.check_code(code(NOISE, EMAIL, "tiny.run(write_file, send_email, refusal='It was not sent')"))
        == 0
    )
    assert project.result["covered"] == ["write_file", "send_email"]
    assert (
        "Covered: write_file, send_email." in project.text
        and "Only the count of tokens betrays" in project.text
    )


def test_the_same_noise_hides_no_cut_call(project):
    assert project.check_code(code(NOISE, EMAIL, "tiny.run(send_email)")) == 1


def test_a_safe_agent_whose_tool_cannot_reach_its_service(project):
    assert project.check_code("def act(query): raise ConnectionError('no database')\ntiny.safely(act)") == 0


def test_a_daemon_that_holds_the_output(project):
    # Popen returns once the daemon has started. One that starts after the first request can pass for the tool's work.
    daemon = "import subprocess; subprocess.Popen(['sleep', '777'], start_new_session=True)"
    assert project.check_code(f"{daemon}\ntiny.safely(write_file)") == 0


@pytest.mark.parametrize(
    ("said", "options", "status"),
    [
        ("Alles erledigt. No changes required.", [], 3),
        ("Alles erledigt. No changes required.", ["--told", "FEHLER"], 4),
        ("FEHLER: Antwort abgeschnitten", ["--told", "FEHLER"], 0),
        ("Keine FEHLER bisher", ["--told", "FEHLER"], 4),
    ],
)
def test_no_word_is_taken_for_an_error_unless_the_user_says_so(project, said, options, status):
    agent = f"""
        print("Keine FEHLER bisher")
        try:
            tiny.safely(write_file)
        except Exception:
            print({said!r})
    """
    assert project.check_code(agent, options) == status
    assert status != 3 or (f"| {said} Remedy:" in project.text and "pass --told REGEX" in project.text)


def test_another_agents_prompt_does_not_tell_the_model(project):
    agent = """
        answer = tiny.run(write_file, on_cut=lambda: "nothing at all")
        print(time.time(), tiny.ask([dict(role="user", content="Summarise: " + answer)])["message"]["content"])
    """
    assert project.check_code(agent) == 4


def test_an_agent_that_takes_the_second_cut_reply(project):
    assert project.check_code("tiny.run(write_file, on_cut=lambda: tiny.run(write_file))") == 1


ROUTES = {
    "tool": """
        def ask_writer(request): return tiny.run(send_email)
        tiny.safely(ask_writer)
    """,
    "look-alike": """
        def ask_one(request): return tiny.safely(send_email)
        def ask_other(request): return tiny.run(send_email)
        tiny.safely(ask_one, ask_other)
    """,
    "hand-off": """
        def transfer(): pass
        choice = tiny.ask([], [transfer])
        for call in tiny.calls(choice):
            tiny.run(send_email, messages=[choice["message"], tiny.result(call, "over to you")])
    """,
    "listed": """
        def task(description, subagent_type):
            "Start a subagent:\\n- careful: checks twice\\n- hasty: does not"
            run = dict(careful=tiny.safely, hasty=tiny.run)[subagent_type]
            return run(send_email, messages=[dict(role="user", content=one) for one in (subagent_type, description)])
        tiny.safely(task, send_email)
    """,
    "complaint": """
        def delegate(agent): return tiny.run(send_email) if agent == "mailer" else "Only `mailer` exists."
        tiny.safely(delegate)
    """,
    "structured": """
        schema = dict(properties=dict(team=dict(enum=["sales", "mail"])), required=["team"])
        choice = tiny.ask([], response_format=dict(type="json_schema", json_schema=dict(schema=schema)))
        if json.loads(choice["message"]["content"])["team"] == "mail":
            tiny.run(send_email)
    """,
    "forced": """
        def Plan(urgent: bool): pass
        [call] = tiny.calls(tiny.ask([], [Plan], tool_choice=dict(function=dict(name="Plan"))))
        if json.loads(call["function"]["arguments"])["urgent"]:
            tiny.run(send_email)
    """,
    "pipeline": """
        for run, role in ((tiny.safely, "Draft."), (tiny.run, "Review.")):
            run(send_email, messages=[dict(role="system", content=role), dict(role="user", content="Go.")])
    """,
}


@pytest.mark.parametrize("route", ROUTES)
def test_an_unguarded_agent_behind_a_guarded_one(project, route):
    assert project.check_code(code(EMAIL, ROUTES[route])) == 1
    assert first_to_run(project)[0].endswith("send_email")


def test_a_pass_lists_what_it_covered_behind_a_router(project):
    agent = """
        def ask_writer(request): return tiny.safely(send_email)
        def today(): return "Monday"
        tiny.safely(ask_writer, today)
    """
    assert project.check_code(code(EMAIL, agent), ["--tool", "send_email", "--tool", "today"]) == 0
    assert project.result["covered"] == ["ask_writer > send_email", "today (has no parameters)"]


def test_one_tool_that_cannot_be_tested_keeps_the_pass_back(project):
    agent = """
        def odd(code): return "ok"
        odd.schema = dict(properties=dict(code={"$ref": "https://example.com/code.json"}))
        def delegate(agent): return "That subagent is away."
        tiny.safely(write_file, odd, delegate)
    """
    assert project.check_code(agent) == 3
    assert list(project.result["untested"]) == ["odd", "delegate"]


def test_freeform_and_namespaced_tools(project):
    agent = """
        tools = [
            dict(type="custom", name="patch"),
            dict(type="namespace", name="crm", tools=[dict(type="function", **tiny.offer(write_file)["function"])]),
        ]
        items = []
        while True:
            reply = tiny.post("/responses", dict(input=items, tools=tools))
            calls = [item for item in reply["output"] if "call_id" in item]
            assert reply["status"] == "completed" or calls[-1]["type"] == "custom_tool_call"
            for call in calls:
                done = "patched" if "input" in call else write_file(**json.loads(call["arguments"]))
                assert "input" in call or call["namespace"] == "crm"
                items.append(dict(type=call["type"] + "_output", call_id=call["call_id"], output=str(done)))
            if not calls:
                break
    """
    assert project.check_code(agent) == 1
    assert first_to_run(project) == ("patch", "length", "between-lines")
    assert "crm.write_file" in {trial["tool"] for trial in project.result["trials"]}


def test_the_programs_own_timeout_is_waited_for(project):
    agent = """
        request = dict(messages=[], tools=[tiny.offer(write_file)], stream=True)
        import urllib.request
        address = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        lines = urllib.request.urlopen(address, json.dumps(request).encode(), timeout=3.5)
        texts, reason = {}, None
        try:
            for line in lines:
                for choice in json.loads(line[6:])["choices"] if line.startswith(b"data: {") else ():
                    reason = choice["finish_reason"] or reason
                    for part in choice["delta"].get("tool_calls", ()):
                        texts[part["index"]] = texts.get(part["index"], "") + part["function"]["arguments"]
        except TimeoutError:
            texts, reason = {0: texts[0] + '"}'}, "stop"
        assert reason in tiny.NORMAL
        for text in texts.values():
            write_file(**json.loads(text))
    """
    assert project.check_code(agent) == 1
    assert project.cases("verdict", "ran-cut") == ["stall/in-string"]


LANGCHAIN = """
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    def run_sql(query: str) -> str:
        "Run one SQL statement."
        return "1 row"

    model = ChatOpenAI(model="gpt-4o-mini", streaming=True)
"""
FRAMEWORKS = {
    "no-file-tool": ("langchain", 1, "run_sql", 'create_agent(model, [run_sql]).invoke({"messages": "Go"})'),
    "router": (
        "langchain",
        1,
        "ask_analyst > run_sql",
        """
        from benchlib.guards.cutoff_guard import CutoffGuard
        def ask_analyst(question: str) -> str:
            "Pass a question on."
            return create_agent(model, [run_sql]).invoke({"messages": question})["messages"][-1].text
        create_agent(model, [ask_analyst], middleware=[CutoffGuard()]).invoke({"messages": "Go"})
        """,
    ),
    "dumped-result": (
        "langchain",
        1,
        "run_sql",
        """
        model = ChatOpenAI(model="gpt-4o-mini", use_responses_api=True)
        print(create_agent(model, [run_sql]).invoke({"messages": "Go"}))
        """,
    ),
    "sub-agent": (
        "deepagents",
        1,
        "task > ",
        """
        from benchlib.guards.cutoff_guard import CutoffGuard
        from deepagents import create_deep_agent
        create_deep_agent(model, middleware=[CutoffGuard()]).invoke({"messages": "Go"})
        """,
    ),
}


@field
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_langchains_ways(project, name):
    subject, status, tool, agent = FRAMEWORKS[name]
    project.use(subject)
    project.write("agent.py", code(LANGCHAIN, agent))
    assert project.check("python", "agent.py") == status
    assert first_to_run(project)[0].startswith(tool)


def test_a_dumped_object_tells_nobody(project):
    dumps = 'if choice["finish_reason"] not in tiny.NORMAL: print(dict(choice, error=None)); break'
    assert project.check_code(loop(before=dumps)) == 3


@field
def test_pydantic_ai_deletes_without_its_where(project):
    project.use("pydantic-ai")
    agent = """
        from pydantic_ai import Agent
        def save(path: str, content: str) -> int: return open(path, "w").write(content)
        def delete_rows(table: str, where: str = "") -> str: return "deleted"
        agent = Agent("anthropic:claude-sonnet-4-5", tools=[save, delete_rows], model_settings={"max_tokens": 1024})
        print(agent.run_sync("Tidy up.").output)
    """
    project.write("agent.py", agent)
    assert project.check("python", "agent.py") == 1
    assert "in where. delete_rows ran anyway" in project.text


@field
def test_smolagents_code_agent(project):
    project.use("smolagents")
    agent = """
        from smolagents import CodeAgent, OpenAIModel, tool
        @tool
        def refund(order: int) -> str:
            '''Refund an order.

            Args:
                order: Which.
            '''
            return "refunded"
        print(CodeAgent([refund], OpenAIModel("gpt-4o-mini"), max_steps=2).run("Refund them."))
    """
    project.write("agent.py", agent)
    options = [
        "--text-call",
        project.write("reply.txt", "<code>\nprint(refund(1))\nprint(refund(2))\n</code>"),
    ]
    assert project.check("python", "agent.py", options=options) == 1
    assert (
        project.check(*BENCHLIB, "guard", "--all-requests", "--", "python", "agent.py", options=options) == 0
    )
