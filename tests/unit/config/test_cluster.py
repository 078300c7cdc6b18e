import pytest
from pydantic import ValidationError

from scenescore.config.cluster import Cluster


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "slurm", "queue": "debug\n#SBATCH --exclusive"}, "one word"),
        ({"kind": "slurm", "account": "a; echo b"}, "one word"),
        ({"kind": "slurm", "interface": "$(echo ib0)"}, "one word"),
        ({"kind": "slurm", "queue": "--hold"}, "one word"),
        ({"kind": "slurm", "walltime": "1:00:00\n"}, "01:30:00"),
        ({"kind": "slurm", "memory": "8"}, "8GB"),
        ({"kind": "slurm", "memory": "0GB"}, "8GB"),
        ({"kind": "slurm", "host": "a", "interface": "ib0"}, "keep one"),
        ({"kind": "htcondor", "walltime": "30"}, "HH:MM:SS"),
        ({"kind": "scheduler"}, "needs `address`"),
        ({"jobs": 4}, "`jobs` has no effect without `kind`"),
    ],
)
def test_wrong_keys_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        Cluster(**keys)


def test_a_batch_config_can_be_tried_on_threads_by_its_kind_alone():
    cluster = Cluster(kind="Local", jobs="4", memory="8 GiB", walltime="1-02:00:00", queue="a,b")
    assert (cluster.kind, cluster.jobs) == ("local", 4)
