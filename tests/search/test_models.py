import pytest

from app.core.settings import Settings
from app.search.embedder import ModelError
from app.search.files import DEFAULT_MODEL, locate
from app.search.model import Model
from tests.support.servers import serving

NOTES = ["The car is blue", "The doctor is kind", "The soup is cold"]


async def first(agent, query):
    reply = await agent.recall(query=query)
    return reply["hits"][0]["memory"]["content"], reply["notice"]


async def test_nothing_is_lost_or_mixed_as_models_fail_and_change(new_database, endpoint, eventually):
    database_url = await new_database()
    chosen = {"database_url": database_url, "embedding_url": endpoint.url}

    async def caught_up():
        return await agent.search_status() == {"model": "ready", "embedded": 3, "total": 3}

    endpoint.status = 503
    async with serving(**chosen, model="first") as served:
        agent, _ = await served.new_account()
        for note in NOTES:
            await agent.store(note)
        assert (await served.http.get("/readyz")).json()[
            "model_problem"
        ] == "The embedding endpoint answered 503."
        text, notice = await first(agent, "cold soup")
        assert text == NOTES[2]
        assert "words alone" in notice

        endpoint.status = 200
        await eventually(caught_up)
        assert await first(agent, "automobile") == (NOTES[0], None)

        endpoint.width = 96
        assert "words alone" in (await first(agent, "doctor"))[1]
        await eventually(caught_up)
        assert await first(agent, "physician") == (NOTES[1], None)

    async with serving(**chosen, model="another of the same width") as served:
        agent = served.caller(agent.key)
        await eventually(caught_up)
        assert await first(agent, "automobile") == (NOTES[0], None)
        assert await first(agent, "physician") == (NOTES[1], None)


def test_an_endpoint_gets_the_key_the_model_and_the_prefix(endpoint):
    model = Model(Settings(embedding_url=endpoint.url, embedding_key="s3", model="m", passage_prefix="doc: "))
    vectors = model.embed_passages([f"text {number}" for number in range(40)])
    assert endpoint.requests[-1] == {
        "path": "/v1/embeddings",
        "key": "Bearer s3",
        "model": "m",
        "input": [f"doc: text {number}" for number in range(32, 40)],
    }
    assert vectors[7] == pytest.approx(model.embed_passages(["text 7"])[0])


@pytest.mark.parametrize(
    ("reply", "saying"),
    [
        (b"<html>secret</html>", "not a list of embeddings"),
        (b'{"data": [{"embedding": [NaN]}]}', "not a list of embeddings"),
        (b'{"data": []}', "0 vectors"),
    ],
)
def test_an_endpoints_bad_reply_is_named_and_never_quoted(endpoint, reply, saying):
    endpoint.reply = reply
    with pytest.raises(ModelError, match=saying) as caught:
        Model(Settings(embedding_url=endpoint.url))
    assert "secret" not in str(caught.value)


def test_a_folder_is_the_same_model_as_its_download(tmp_path):
    files = locate(DEFAULT_MODEL)
    (tmp_path / "mine.onnx").symlink_to(files.weights)
    (tmp_path / "tokenizer.json").symlink_to(files.tokenizer)
    with pytest.raises(ModelError, match="REVELL_MODEL_FILE"):
        Model(Settings(model=str(tmp_path)))
    assert Model(Settings(model=str(tmp_path), model_file="mine.onnx")).identity == Model(Settings()).identity


def test_a_damaged_or_missing_model_says_so(tmp_path):
    (tmp_path / "model.onnx").write_text("half a download")
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(ModelError, match="cannot be run"):
        Model(Settings(model=str(tmp_path)))
    with pytest.raises(ModelError, match="neither a folder"):
        Model(Settings(model=str(tmp_path / "absent")))


async def test_the_guardian_keeps_the_default_model_when_recall_has_none(worker, tmp_path, eventually):
    async with worker(model=str(tmp_path)) as other:

        async def settled():
            return other.engine.local_embed and other.engine.status == "unavailable"

        await eventually(settled)
        cat, kitten, tax = other.engine.local_embed(["a cat", "a kitten", "a tax return"])
    assert cat @ cat == pytest.approx(1)
    assert cat @ kitten > cat @ tax
