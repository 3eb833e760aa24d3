"""Credentials from outside tracked files reach no model, and tracked files reach it as they are."""

import re

import pytest
from lab import calls, replace, sh

from retinue import Task, credentials
from retinue.testing import call

TOKEN = "ghp_" + "a1b2" * 9
KEY_LINES = [
    "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwLEAKggSjAgEAAoIBAQC7VJTUt9Us8",
    "LEAKMzEfYyjiWA4R4/M2bS1GB4t7NXp98C3SC6dVMvDuictGeurT8jNbvJZHtCSu",
]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----", ""])
FILES = {
    ".env": 'DATABASE_URL=postgres://app:LEAK1@db/app\r\nexport DB_PASSWORD="LEAK 2" # note\r\nPORT=8080\r\n',
    "deep/er/.env.local": "STRIPE_SECRET=LEAK3subfoldertoken\nCACHE=redis://:LEAK4@cache\n",
    "web/.npmrc": "//registry.example.invalid/:_authToken=LEAK5-0000-0000-0000\nalways-auth=true\n",
    ".netrc": "machine example.invalid login me password LEAK6\n",
    "ignored/creds.json": '{"client_secret": "LEAK7abc", "private_key": "' + PEM.replace("\n", "\\n") + '"}',
    "certs/server.key": PEM,
    "notes.txt": f"try ghp_LEAK8{'a1' * 16} or https://me:LEAK9@example.invalid\n",
    "config/local.yaml": "db:\n  password: 'LEAKa'\n",
    "prod.tfvars": 'admin_pass = "LEAKb"\n',
}


@pytest.fixture
def repo(lab):
    lab.commit({".gitignore": ".env*\nignored/\n"})
    lab.git("remote", "add", "origin", "https://me:LEAKc@example.invalid/x.git")
    for path, text in FILES.items():
        lab.write(path, text)
    return lab


def leaks(lab):
    return sorted(set(re.findall(r"LEAK.", " ".join(request.raw.decode() for request in lab.model.server.received))))


async def test_a_reader_sends_no_secret(repo):
    reads = [call("read", path=path) for path in (*FILES, ".git/config")]
    await repo.run(calls(*reads), agent="explore")
    assert leaks(repo) == []
    assert "PORT=8080" in repo.told()[0]
    assert "always-auth=true" in repo.told()[2]


@pytest.mark.parametrize(
    "step",
    [
        call("read", path="certs/server.key", offset=3),
        call("read", path="deep/er/.env.local", column=14),
        call("grep", pattern="Mz|password|pass|token"),
        call("grep", pattern=".", path=".env"),
    ],
)
async def test_a_part_of_a_file_is_masked_too(repo, step):
    await repo.run(step, agent="explore")
    assert "[masked]" in repo.told()[0]
    assert leaks(repo) == []


@pytest.mark.parametrize("workspace", ["shared", "scratch"])
@pytest.mark.parametrize(
    "command",
    [
        f"cat {' '.join(FILES)}; git remote -v",
        "cut -d= -f2 deep/er/.env.local; tail -n 2 certs/server.key",
        "git add -Af; git commit -qm all; git show; git grep -h ''",
        "cat .env >> .gitignore; git diff",
        "seq 20000; cat ~/.npmrc",
    ],
)
async def test_a_shell_sends_no_secret(repo, command, workspace):
    repo.write(repo.folder / "home/.npmrc", "//example.invalid/:_authToken=LEAKd\n")
    await repo.run(sh(command), workspace=workspace)
    assert "[masked]" in repo.told()[0]
    assert leaks(repo) == []


async def test_a_checks_output_a_prompt_and_untracked_instructions_send_no_secret(repo):
    repo.write("AGENTS.md", "Use https://me:LEAKe@example.invalid")
    repo.write(".env", "SERVICE_KEY=LEAKf0123456789\n")
    async with repo.open() as engine:
        await engine.run(Task("It is LEAKf0123456789.", verify="cat .netrc; false"))
    assert len(repo.model.requests) == 2
    assert leaks(repo) == []


async def test_a_short_value_is_masked_only_where_it_stands_as_the_secret(lab):
    lab.write(".env", "DB_PASSWORD=postgres\n")
    await lab.run(sh("cat .env; echo starting postgres; echo postgres://app:postgres@db PGPASSWORD=postgres"))
    assert lab.told() == ["DB_PASSWORD=[masked]\nstarting postgres\npostgres://app:[masked]@db PGPASSWORD=[masked]\n"]


@pytest.mark.parametrize("workspace", ["shared", "isolated"])
async def test_tracked_files_stay_as_they_are(lab, workspace):
    text = f"{PEM}token = '{TOKEN}'\nDB_PASSWORD=postgres\nSECRET_KEY=change-me-in-production\n"
    lab.commit({"tests/fixture.pem": text})
    lab.write("tests/fixture.pem", text := text + "url = 'https://me:uncommitted@example.invalid'\n")
    lab.write(".env", "DB_PASSWORD=postgres\nSECRET_KEY=change-me-in-production\n")
    await lab.run(call("read", path="tests/fixture.pem"), sh("cat tests/fixture.pem"), workspace=workspace)
    assert lab.told() == [text, text]


async def test_what_the_agent_wrote_itself_is_not_masked(lab):
    await lab.run(call("write", path="test_new.py", content=f"token = '{TOKEN}'"), call("read", path="test_new.py"))
    assert TOKEN in lab.told()[1]


@pytest.mark.parametrize(
    "step",
    [
        call("write", path=".env", content="DB_PASSWORD=[masked]\nMORE=1\n"),
        call("write", path=".env", content="DB_PASSWORD=********\nMORE=1\n"),
        call("write", path=".env.new", content="DB_PASSWORD=[masked]\n"),
        replace(".env", "PORT=8080", "PORT=1\nDB_PASSWORD=[masked]"),
        sh("echo 'DB_PASSWORD=[masked]' > .env"),
    ],
)
async def test_a_mask_is_never_written_back(repo, step):
    before = repo.files()
    await repo.run(call("read", path=".env"), step)
    assert repo.told()[1].startswith("Refused")
    assert repo.files() == before


async def test_the_rest_of_such_a_file_can_be_edited(repo):
    await repo.run(call("read", path=".env"), replace(".env", "8080", "9090"))
    assert (repo.project / ".env").read_bytes() == FILES[".env"].replace("8080", "9090").encode()


async def test_the_view_of_a_diff_hides_a_deleted_file_of_credentials(repo):
    result = await repo.run(sh("rm -r .env deep ignored .netrc"))
    async with repo.open() as engine:
        run = engine.get(result.run)
        assert re.findall(r"LEAK.", (await run.diff(exact=False)).decode() + await run.report()) == []
        assert b"LEAK3" in await run.diff()


@pytest.mark.parametrize(
    "code",
    [
        "token = read_token()",
        "def log_in(password: str, secret: bytes = b''):",
        "password = request.form['password']",
        "API_KEY = os.environ['API_KEY']",
        "PASSWORD=$DB_PASSWORD",
        "max_tokens = 100000000",
        "git@example.invalid:team/x.git and https://example.invalid:8080/a@b",
        "token = tokens[12345678]",
    ],
)
def test_code_is_not_taken_for_a_secret(code):
    assert [*credentials.shaped(code), *credentials.named_literals(code)] == []
