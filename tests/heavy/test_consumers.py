"""The example consumers stop on lost and bad messages, say where, and go on when told to."""

from functools import partial

import confluent_kafka
import pytest
from brokers import MockTopic, redis_server
from engine_cases import assert_one_pass, predictions

import aggregators as ag
from examples import kafka_consumer, redis_consumer

TABLE = predictions(60)[["y_true", "y_pred"]]
ROWS = TABLE.to_dict("records")


def assert_counted(result, rows=slice(None)):
    assert_one_pass(result, ag.report("binary"), TABLE.iloc[rows])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.npz"


class TestRedis:
    @pytest.fixture
    def stream(self):
        with redis_server() as stream:
            yield stream

    @pytest.fixture(params=[2, 3], ids="protocol {}".format)
    def consume(self, request, stream, path):
        url = f"{stream.address}?protocol={request.param}"
        return partial(redis_consumer.consume, url, "predictions", path, 7, follow=False)

    @pytest.mark.parametrize("read", [0, 20])
    def test_unread_entries_that_were_trimmed(self, stream, consume, path, read):
        stream.publish(ROWS[:read])
        consume()
        stream.publish(ROWS[read:])
        stream.client.xtrim("predictions", 39, approximate=False)
        with pytest.raises(SystemExit, match=f"lost {21 - read} unread"):
            consume()
        assert ag.load(path).rows == read
        consume(skip_lost=True)
        assert_counted(consume(), [*range(read), *range(21, 60)])

    def test_entries_removed_once_read_or_before_the_first_run_are_no_loss(self, stream, consume):
        ids = stream.publish(ROWS[:30])
        stream.client.xtrim("predictions", 20, approximate=False)
        stream.client.xdel("predictions", ids[29])
        consume()
        stream.publish(ROWS[30:])
        stream.client.xtrim("predictions", 30, approximate=False)
        assert_counted(consume(), [*range(10, 29), *range(30, 60)])

    def test_deletions(self, stream, consume):
        consume()
        stream.client.xdel("predictions", stream.publish(ROWS)[30])
        with pytest.raises(SystemExit, match="lost 1 unread"):
            consume()
        assert_counted(consume(skip_lost=True), [*range(30), *range(31, 60)])
        stream.client.delete("predictions")
        with pytest.raises(SystemExit, match="deleted or replaced"):
            consume()

    def test_bad_entries(self, stream, consume, capsys):
        bad = [{"y_true": 1}, {"y_true": 1, "y_pred": b"\xff"}, {"y_true": 1, "y_pred": "nan"}]
        ids = stream.publish([*ROWS[:30], *bad, {"y_true": 2, "y_pred": 0.5}, *ROWS[30:]])[30:34]
        with pytest.raises(SystemExit, match=f"bad entry {ids[0]}: "):
            consume()
        consume(skip_bad=True)
        assert [line.split()[4] for line in capsys.readouterr().err.splitlines()] == [f"{id}:" for id in ids]
        assert_counted(consume())

    def test_a_state_saved_with_only_an_id_resumes(self, stream, consume, path):
        report = ag.report("binary")
        report.update(TABLE[:20])
        report.save(path, metadata=stream.publish(ROWS)[19])
        assert_counted(consume())


class TestKafka:
    @pytest.fixture
    def topic(self):
        return MockTopic()

    @pytest.fixture
    def consume(self, topic, path):
        return partial(kafka_consumer.consume, topic.address, "predictions", path, 7, follow=False)

    def test_messages_that_expire_from_a_partition_that_was_empty(self, topic, consume, path):
        topic.publish(ROWS[:20], partition=0)
        consume()
        for row in ROWS[20:]:  # the mock keeps 5 MB of a partition
            topic.publish([row | {"padding": "x" * 200_000}], partition=1)
        with pytest.raises(SystemExit, match="partition 1 lost unread messages from offset 0"):
            consume()
        assert ag.load(path).rows == 20
        left = consume(skip_lost=True).rows - 20
        assert 0 < left < 40
        assert_counted(consume(), [*range(20), *range(60 - left, 60)])

    def test_bad_messages_and_tombstones(self, topic, consume, capsys):
        bad = [b'{"y_true": 1, "y_p', b"\xff", b"[]", {"y_true": 1}, {"y_true": [1], "y_pred": [0.5]}]
        topic.publish([None, *ROWS[:30], *bad, {"y_true": 1, "y_pred": 7}, *ROWS[30:]], partition=2)
        with pytest.raises(SystemExit, match="bad message at partition 2, offset 31"):
            consume()
        consume(skip_bad=True)
        named = [line.split()[8] for line in capsys.readouterr().err.splitlines()]
        assert named == [f"{offset}:" for offset in range(31, 37)]
        assert_counted(consume())

    def test_a_partition_added_while_it_follows(self, topic, consume, path, monkeypatch):
        class Growing(confluent_kafka.Consumer):
            """The mock can't add a partition, so this hides one until the others have been read."""

            def list_topics(self, *arguments, **options):
                cluster = super().list_topics(*arguments, **options)
                rows = ag.load(path).rows if path.exists() else 0
                if rows < 20:
                    del cluster.topics["predictions"].partitions[3]
                elif rows == 60 or next(looks_left, None) is None:
                    raise KeyboardInterrupt
                return cluster

        looks_left = iter(range(30))
        monkeypatch.setattr(kafka_consumer, "Consumer", Growing)
        monkeypatch.setattr(kafka_consumer, "REFRESH_SECONDS", 0)
        topic.publish(ROWS[:20], partition=0)
        topic.publish(ROWS[20:], partition=3)
        with pytest.raises(KeyboardInterrupt):
            consume(follow=True)
        assert_counted(ag.load(path))
