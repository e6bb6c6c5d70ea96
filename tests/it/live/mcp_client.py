"""Calls one tool through the official MCP client, and prints the tools' names and the result as JSON.

Usage: mcp_client.py TOOL ARGUMENTS_JSON SERVER_COMMAND...
"""

import asyncio
import json
import sys

import mcp


async def main() -> None:
    tool, arguments, command, *args = sys.argv[1:]
    async with mcp.Client(
        mcp.StdioServerParameters(command=command, args=args)
    ) as client:
        names = [listed.name for listed in (await client.list_tools()).tools]
        result = await client.call_tool(tool, json.loads(arguments))
    text = "".join(block.text for block in result.content if block.type == "text")
    print(json.dumps({"tools": names, "isError": result.is_error, "text": text}))


asyncio.run(main())
