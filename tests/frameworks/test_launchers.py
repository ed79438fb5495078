"""Jobs under the real torchrun and Open MPI."""

import json
import os

import stubs
from framework_case import PROGRAMS, TIMEOUT_S, FrameworkCase
from support import harness
from support.environments import Environment
from test_pytorch import TORCH_2

OPEN_MPI = Environment("open-mpi", conda=("python=3.11", "openmpi"))


def newest_job(folder):
    return json.loads(harness.gpuleak("report", "--json", folder=folder).stdout)


class Launchers(FrameworkCase):
    def check(self, result, ranks, leaking):
        self.assertEqual(result.status, 0, result.stderr)
        report = newest_job(result.folder)
        self.assertEqual(sorted(process["rank"] for process in report["processes"]), ranks)
        self.assertEqual([finding["ranks"] for finding in report["job"]["findings"]], [leaking])
        self.assertEqual(result.stderr.count("All ranks:"), 1, result.stderr)
        return report

    def test_torchrun_twice_in_one_folder(self):
        environment, folder = TORCH_2.make(), harness.temporary_folder()
        env = {"LD_LIBRARY_PATH": stubs.build(environment.name, environment.files("torch/lib/*.so"))}
        port = harness.free_port()
        for ranks in (2, 3):
            launcher = [environment.folder / "bin" / "torchrun", f"--nproc-per-node={ranks}", f"--master-port={port}"]
            result = harness.run([*launcher, PROGRAMS / "torch_rank.py"], env=env, folder=folder, timeout=TIMEOUT_S)
            report = self.check(result, list(range(ranks)), [0, 1])
        self.assert_place(report["job"]["findings"][0], "torch_rank.py", "LEAK")
        self.assertEqual([odd["rank"] for odd in report["job"]["odd_ranks"]], [2])

    def test_mpirun_twice_in_one_folder(self):
        programs, folder = OPEN_MPI.make().folder / "bin", harness.temporary_folder()
        launcher = [programs / "mpirun", "--oversubscribe", *(["--allow-run-as-root"] if os.geteuid() == 0 else [])]
        env = {"PATH": f"{programs}:{os.environ['PATH']}"}
        for roles, leaking in [("llll", [0, 1, 2, 3]), ("hlh", [1])]:
            command = [*launcher, "-n", len(roles), harness.build_with_driver("rank.c"), roles]
            self.check(harness.run(command, env=env, folder=folder), list(range(len(roles))), leaking)
