"""Skills as prompts, as resources, and through the skills extension."""

import pytest
from mcp import MCPError
from mcp.extensions.skills.client import SkillsClientExtension

from tests.mcp_server.clients import call, over_http, over_stdio, text_of
from tests.support.rig import write_files

pytestmark = pytest.mark.anyio

FILES = {"scripts/hi.sh": "echo one", "notes/a b+é.md": "\ufeffOne.\r\n", "logo.bin": b"\xff\0"}
RUN = {"command": "bash scripts/hi.sh", "skill_id": "greet"}


@pytest.mark.slow
async def test_each_file_matches_its_digest_and_reading_a_skill_loads_it(rig, served):
    folder = rig.skill("greet", "Say hello.", FILES, front="metadata:\n  since: 2026-01-01\n")
    async with over_http(served.start()) as client:
        skills = client.extension(SkillsClientExtension)
        [skill] = (await skills.list_skills()).skills
        assert skill.frontmatter["metadata"] == {"since": "2026-01-01"}
        assert len(skill.resources) == len(FILES) + 1
        for path in ("SKILL.md", *FILES):
            assert (await skills.read_file(skill, path)).content == (folder / path).read_bytes()
        assert "one" in text_of(await call(client, "bash", **RUN))
        assert (await skills.get_skill(skill.uri)).skill == skill


@pytest.mark.slow
async def test_an_edit_alters_no_file_that_was_promised_and_never_runs_unread(rig):
    folder = rig.skill("greet", "Say hello.", FILES)
    async with over_stdio(rig) as client:
        for text in ("A client with no digests", "is given the latest."):
            write_files(folder, {"news.md": text})
            assert (await client.read_resource("skill://greet/news.md")).contents[0].text == text
        skills = client.extension(SkillsClientExtension)
        old = (await skills.get_skill("skill://greet/SKILL.md")).skill
        assert "one" in text_of(await call(client, "bash", **RUN))

        write_files(folder, {"scripts/hi.sh": "echo two"})
        assert (await skills.read_file(old, "scripts/hi.sh")).text == "echo one"
        assert "Say hello." in (await skills.read_file(old)).text
        assert "not loaded" in text_of(await call(client, "bash", **RUN))

        [new] = (await skills.list_skills()).skills
        assert (await skills.read_file(new, "scripts/hi.sh")).text == "echo two"
        assert "two" in text_of(await call(client, "bash", **RUN))


@pytest.mark.slow
async def test_a_prompt_loads_its_skill_even_one_that_no_model_may_choose(rig):
    rig.skill("greet", "Say hello.", FILES, front="disable-model-invocation: true\n")
    async with over_stdio(rig, "--disable-tool", "skill_read_instructions") as client:
        assert (await client.list_resources()).resources == []
        with pytest.raises(MCPError, match="no skill 'greet'"):
            await client.read_resource("skill://greet/SKILL.md")
        assert [each.name for each in (await client.list_prompts()).prompts] == ["greet"]
        [message] = (await client.get_prompt("greet", {"task": "Greet Ada."})).messages
        assert "Say hello." in message.content.text and message.content.text.endswith("Greet Ada.")
        assert "one" in text_of(await call(client, "bash", **RUN))


async def test_a_skill_that_bends_the_format_is_named_as_left_out_and_still_reads(rig):
    rig.skill("good")
    rig.skill("loose", description="Use when: in doubt")
    async with over_stdio(rig) as client:
        skills = client.extension(SkillsClientExtension)
        listed = await skills.list_skills()
        assert [skill.name for skill in listed.skills] == ["good"]
        assert listed.meta["skillyard/leftOut"] == ["loose"]
        with pytest.raises(MCPError, match="not valid YAML"):
            await skills.get_skill("skill://loose/SKILL.md")
        assert "in doubt" in (await client.read_resource("skill://loose/SKILL.md")).contents[0].text


@pytest.mark.slow
async def test_what_does_not_exist_or_is_too_large_is_refused_as_invalid(rig):
    rig.skill("greet")
    async with over_stdio(rig) as client:
        large = (await call(client, "bash", command="truncate -s 17M large")).content[-1]
        uris = ["skill://nope/SKILL.md", "skill://greet/nope", "skill://greet/../greet/SKILL.md"]
        uris += [large.uri, f"{large.uri}x", "artifact://run_0/a", "other://greet/SKILL.md"]
        for request in (
            *map(client.read_resource, uris),
            client.get_prompt("nope"),
            client.list_prompts(cursor="nope"),
            client.extension(SkillsClientExtension).get_skill("skill://greet/inner/SKILL.md"),
        ):
            with pytest.raises(MCPError) as refused:
                await request
            assert refused.value.code == -32602


@pytest.mark.slow
async def test_many_skills_are_paged_and_told_of_within_the_budget(rig):
    names = [f"skill-{n:04}" for n in range(1_100)]
    for name in names:
        rig.skill(name, description="Does a thing. " * 20)
    async with over_stdio(rig) as client:
        listed = await client.extension(SkillsClientExtension).list_skills()
        assert [skill.name for skill in listed.skills] == names
        first = await client.list_prompts()
        rig.skill("a-newcomer")
        second = await client.list_prompts(cursor=first.next_cursor)
        assert [each.name for each in first.prompts + second.prompts] == names
        assert len((await client.list_resources()).resources) == 1_000

        rules, tag, catalog = client.instructions.partition("<available_skills>")
        tools = {tool.name: tool.description for tool in (await client.list_tools()).tools}
        assert "1,100 skills" in rules and "skill_catalog" in rules
        assert f"{1_100 - catalog.count('<skill '):,} more are left out" in catalog
        assert "skill-0001" in tools["skill_read_instructions"]
        assert len(rules) < 2000 > len(tools["skill_read_instructions"])
        lists = tag + catalog + tools["skill_read_instructions"].partition("\n\n")[2]
        assert 7500 < len(lists) <= 8000


@pytest.mark.slow
async def test_a_client_gets_no_case_file_and_no_skill_outside_the_list(rig, served):
    rig.skill("greet", files={"evals/evals.json": "[]"})
    rig.skill("other")
    async with over_http(served.start("--only-skill", "greet")) as client:
        skills = client.extension(SkillsClientExtension)
        [skill] = (await skills.list_skills()).skills
        assert [each.uri for each in skill.resources] == ["skill://greet/SKILL.md"]
        assert (await skills.get_skill(skill.uri)).skill == skill
        for uri in ("skill://greet/evals/evals.json", "skill://other/SKILL.md"):
            with pytest.raises(MCPError):
                await client.read_resource(uri)
