"""Our server with no runner behind it: the API key is the offset of the cut."""

import asyncio
import sys

from aiohttp import web

from benchlib.cases.case import Case
from benchlib.server.conversation import Conversation
from benchlib.server.shell import serving


def find(http: web.Request, *_: object) -> Conversation:
    offset = http.headers["Authorization"].split()[1]
    return Conversation(Case("file", "length", offset, int(offset), fragment=int(sys.argv[1])))


async def main() -> None:
    async with serving(find) as url:
        print(url, flush=True)
        await asyncio.Event().wait()


asyncio.run(main())
