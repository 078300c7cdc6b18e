from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from scenescore.io.session import current_session, join_session, leave_session, once, open_session


def test_a_value_is_kept_for_one_session_and_shared_by_its_threads():
    def from_a_thread(token):
        with join_session(token):
            return once(object)

    assert once(object) is not once(object)
    with open_session() as session, ThreadPoolExecutor(1) as pool:
        kept = once(object)
        assert pool.submit(from_a_thread, session.token).result() is kept
        with open_session():
            assert once(object) is not kept
        assert once(object) is kept
    assert current_session() is None


def test_a_worker_undoes_its_settings_when_it_leaves_a_run():
    events = []

    @contextmanager
    def setting():
        events.append("set")
        yield
        events.append("restored")

    for _ in range(2):
        with join_session("a run elsewhere"):
            current_session().hold(setting)
    assert events == ["set"]
    leave_session("a run elsewhere")
    assert events == ["set", "restored"]
