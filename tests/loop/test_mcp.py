"""`patchgate mcp` through the official client."""

import asyncio
import sys

import pytest
from mcp import Client, StdioServerParameters

from support import repos
from support.gates import BROKEN_CALC, PROJECT, spec
from support.models import BREAKING, GOOD, GOOD_CALC, QUICK_PROJECT
from support.runner import environment


def converse(runner, repo, talk, *options):
    async def run():
        arguments = ["-m", "patchgate", "mcp", str(repo), *options]
        server = StdioServerParameters(
            command=sys.executable, args=arguments, env=environment(runner.client_env)
        )
        async with Client(server) as agent:
            await talk(agent)

    asyncio.run(run())


async def facts(agent, tool, **arguments):
    answer = await agent.call_tool(tool, arguments)
    assert not answer.is_error, answer.content
    return answer.structured_content


def test_an_agent_gets_verdicts_and_cannot_weaken_the_gate(runner, make_repo):
    repo = make_repo(PROJECT)

    async def talk(agent):
        tools = {tool.name: set(tool.input_schema["properties"]) for tool in (await agent.list_tools()).tools}
        assert tools == {
            "check_patch": {"patch", "target", "expect_fix"},
            "check_working_tree": {"expect_fix"},
            "get_result": {"id"},
        }
        assert (await facts(agent, "check_patch", patch=GOOD))["verdict"] == "pass"
        failed = await facts(agent, "check_patch", patch=BREAKING)
        assert (failed["verdict"], failed["reasons"]) == ("fail", ["regression"])
        assert "test_add" in (await facts(agent, "get_result", id=failed["id"]))["feedback"]
        assert (await agent.call_tool("get_result", {"id": "nothing"})).is_error
        assert (await facts(agent, "check_patch", patch=""))["verdict"] == "rejected"

        repos.write_files(repo, {"calc.py": GOOD_CALC})
        assert (await facts(agent, "check_working_tree"))["verdict"] == "pass"
        repos.write_files(repo, spec("true"))
        assert (await facts(agent, "check_working_tree"))["verdict"] == "review"
        repos.write_files(repo, {"calc.py": BROKEN_CALC, "tests/test_calc.py": None} | spec("true"))
        repos.commit(repo)
        assert (await facts(agent, "check_working_tree", accept="fine", base="HEAD"))["verdict"] == "fail"
        assert (await facts(agent, "check_patch", patch=BREAKING))["verdict"] == "fail"

    converse(runner, repo, talk)


def test_a_plain_folder_is_judged_as_it_was_at_the_start(runner, make_repo):
    folder = make_repo(QUICK_PROJECT, git=False)

    async def talk(agent):
        repos.write_files(folder, spec("true"))
        assert (await facts(agent, "check_patch", patch=BROKEN_CALC, target="calc.py"))["verdict"] == "fail"
        assert "no git commit" in (await agent.call_tool("check_working_tree", {})).content[0].text

    converse(runner, folder, talk)


def commit_files(repo, files):
    repos.write_files(repo, files)
    repos.commit(repo)


def test_a_named_base_is_the_merge_base_and_advances_when_the_agent_merges(runner, make_repo):
    repo = make_repo(QUICK_PROJECT)
    commit_files(repo, spec("grep -F 'a + b' calc.py"))
    repos.git(repo, "switch", "--quiet", "--create", "topic", "HEAD~")

    async def talk(agent):
        repos.write_files(repo, {"calc.py": GOOD_CALC})
        for answer in (
            await facts(agent, "check_working_tree"),
            await facts(agent, "check_patch", patch=GOOD),
        ):
            assert answer["verdict"] == "pass" and "merge base" in answer["feedback"]
        repos.git(repo, "merge", "--quiet", "main")
        answer = await facts(agent, "check_working_tree")
        assert answer["verdict"] == "fail" and "merge base" not in answer["feedback"]

    converse(runner, repo, talk, "--base", "main")


@pytest.mark.parametrize("options", [(), ("--base", "main")])
def test_resetting_head_does_not_move_the_base_to_a_weaker_gate(runner, make_repo, options):
    repo = make_repo(QUICK_PROJECT | spec("true"))
    commit_files(repo, QUICK_PROJECT)
    repos.git(repo, "switch", "--quiet", "--create", "topic")

    async def talk(agent):
        repos.git(repo, "reset", "--quiet", "--hard", "HEAD~")
        repos.write_files(repo, {"calc.py": BROKEN_CALC})
        assert (await facts(agent, "check_working_tree"))["verdict"] == "fail"

    converse(runner, repo, talk, *options)
