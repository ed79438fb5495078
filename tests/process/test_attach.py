"""`gpuleak attach` and `gpuleak detach`, with native programs."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

from support import attaching, harness, simulator
from support.attaching import command, tell, unwatched
from support.harness import MIB

SOURCE = "attachable.c"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def program():
    return harness.build_with_runtime(SOURCE)


def state_of(running):
    """What the program and the kernel say of its calls, signals and descriptors."""
    running.child.stdin.write(b"state\n")
    line = running.child.stdout.readline()
    running.wait_until_ready()
    caught = re.search(r"SigCgt:(.*)", Path(f"/proc/{running.child.pid}/status").read_text())[1]
    # glibc takes two signals for itself when the first thread starts.
    return line, int(caught, 16) & ~(3 << 31)


def needs_root(*tools):
    if os.geteuid() or not all(map(shutil.which, tools)):
        raise unittest.SkipTest("needs root")


class Attach(unittest.TestCase):
    def assert_leak(self, process):
        (leak,) = process["findings"]
        self.assertEqual((leak["line"], leak["bytes"]), (harness.line_of(SOURCE, "LEAK"), 300 * MIB))

    def test_each_way_to_reach_cuda_gets_the_line_of_a_later_leak(self):
        shared = simulator.link_to(simulator.runtime())
        for name, built in {
            "static": program(),
            "lazy": harness.build(SOURCE, *shared, "-Wl,-z,lazy", name="attachable-lazy"),
            "read-only": harness.build(SOURCE, *shared, "-fno-plt", "-Wl,-z,now,-z,relro", name="attachable-now"),
            "fixed address": harness.build(SOURCE, *shared, "-fno-pie", "-no-pie", name="attachable-fixed"),
        }.items():
            with self.subTest(name), unwatched([built]) as running:
                shown = command("attach", running)
                self.assertIn(f"process {running.child.pid}: 164 MiB on the card.", shown)
                self.assertIn("from before attaching 164 MiB", shown)
                tell(running, "leak")
                self.assert_leak(harness.process_in(running.child.pid))
                result = running.finish()
                self.assertEqual((result.status, result.stdout), (7, ""))
                self.assertIn("LEAK on GPU 0", result.stderr)
                self.assert_leak(result.process)

    def test_a_full_queue_that_turns_over_is_no_leak(self):
        with unwatched([program()]) as running:
            tell(running, "rotate"), tell(running, "rotate"), command("attach", running)
            for _ in range(3):
                tell(running, "rotate")
                self.assertEqual(harness.process_in(running.child.pid)["verdict"], "healthy")
            tell(running, "leak"), tell(running, "free")
            self.assert_leak(harness.process_in(running.child.pid))

    def test_the_report_comes_after_exit_handlers_that_are_older_than_attaching(self):
        with unwatched([program()]) as running:
            command("attach", running)
            tell(running, "free")
            process = running.finish().process
        self.assertEqual((process["verdict"], process["failed_frees"], process["end"]["code"]), ("healthy", [], 7))
        self.assertEqual([(site["allocations"], site["live_bytes"]) for site in process["sites"]], [(1, 0)])

    def test_a_crash_is_reported_and_keeps_its_signal(self):
        with unwatched([program()]) as running:
            command("attach", running)
            running.child.stdin.write(b"crash\n")
            result = running.finish()
        self.assertEqual(result.status, -signal.SIGABRT)
        self.assertTrue(harness.passes_through(result.process["end"]["stack"], SOURCE, "CRASH"))

    def test_a_library_that_is_loaded_later_is_bound_before_its_first_call(self):
        with unwatched([program()]) as running:
            command("attach", running)
            tell(running, f"load {attaching.plugin()}")
            (site,) = harness.sites_at(running.finish().process, "attachable_plugin.c", "PLUGIN")
        self.assertEqual(site["live_bytes"], 5 * MIB)

    def test_the_commands_settings_apply_and_the_programs_variables_stay(self):
        code = "import os; from cuda_by_ctypes import *; allocate(1); print('ready', flush=True); input()"
        code += "; allocate(1 << 20); os.system('env | grep -c GPULEAK')"
        with unwatched([sys.executable, "-c", f"import gc; {code}"], {"PYTHONPATH": harness.PROGRAMS}) as running:
            command("attach", running, {"GPULEAK_DIR": "elsewhere", "GPULEAK_JOB": "mine"})
            running.send_line()
            self.assertEqual(running.finish().stdout, "0\n")
        process = harness.process_in(running.folder / "elsewhere")
        self.assertEqual(process["job"], "mine")
        self.assertEqual([site["live_bytes"] for site in process["sites"]], [MIB])

    def test_a_launchers_id_finds_its_workers_and_they_are_one_job(self):
        script = f"for rank in 0 1; do (sleep 60 | RANK=$rank {program()}) & done; wait"
        with unwatched(["sh", "-c", script]) as running:
            running.wait_until_ready()
            self.assertEqual(sorted(re.findall(r"gpuleak: rank (\d)", command("attach", running))), ["0", "1"])
            self.assertIn("In full", command("report", running))
            self.assertEqual(command("detach", running).count("detached from"), 2)

    def test_a_process_in_a_container_from_the_host(self):
        needs_root("unshare")
        # The checkout may lie in /tmp, and the program needs it.
        root, hidden = harness.ROOT, harness.LIBRARY.parent
        own_tmp = f"cd {root} && mount -t tmpfs none /tmp && mkdir -p {root} && mount -c --bind . {root}"
        hide = f"{own_tmp} && mount -t tmpfs none {hidden} && cd /tmp && exec {program()}"
        with unwatched(harness.as_first_process(["sh", "-c", hide])) as running:
            self.assertIn("Attached.", command("attach", running))
            tell(running, "leak")
            self.assert_leak(harness.process_in(running.child.pid))
            self.assertIn("LEAK on GPU 0", running.finish().stderr)

    def test_another_users_process_gets_a_copy_of_the_library(self):
        needs_root("setpriv")
        folder = harness.temporary_folder()
        folder.chmod(0o777)
        files = [shutil.copy(path, folder) for path in (program(), simulator.driver())]
        with unwatched([*NOBODY, files[0]], {"LD_LIBRARY_PATH": folder}) as running:
            command("attach", running, {"GPULEAK_DIR": folder / "out"})
            copy = re.search(r"/tmp/libgpuleak-\w+.so", Path(f"/proc/{running.child.pid}/maps").read_text())[0]
            os.remove(copy)
            tell(running, "leak")
            self.assertIn("LEAK on GPU 0", running.finish().stderr)


class FromInside(unittest.TestCase):
    """This needs no ptrace, so it runs under emulation too."""

    def test_static_and_shared_runtimes_are_rebound(self):
        shared = harness.build(SOURCE, *simulator.link_to(simulator.runtime()), name="attachable-shared")
        for built in program(), shared:
            with self.subTest(built.name), harness.start([built], env={"LD_PRELOAD": None}) as running:
                running.wait_until_ready()
                tell(running, f"start {harness.LIBRARY}"), tell(running, "leak")
                self.assertEqual([leak["bytes"] for leak in running.finish().process["findings"]], [300 * MIB])


class Detach(unittest.TestCase):
    def test_it_puts_all_back_and_another_attach_starts_anew(self):
        built = harness.build(SOURCE, *simulator.link_to(simulator.runtime()), name="attachable-shared")
        with unwatched([built]) as running:
            before = state_of(running)
            for count in (1, 2):
                command("attach", running)
                self.assertNotEqual(state_of(running), before)
                self.assertIn("attached already", command("attach", running))
                tell(running, "leak")
                path = command("detach", running).split()[-1]
                self.assertEqual(state_of(running), before)
                tell(running, "leak"), tell(running, "fork")
                process = harness.process_in(path)
                self.assertEqual((process["end"]["how"], process["allocations"]), ("detached", 300))
                self.assertEqual(len(list(running.report_folder.glob("*.gpuleak"))), count)
            self.assertNotIn(".gpuleak", Path(f"/proc/{running.child.pid}/maps").read_text())
            harness.wait_for(lambda: len(os.listdir(f"/proc/{running.child.pid}/task")) == 1)
            self.assertIn("is not attached", command("detach", running))
            result = running.finish()
        self.assertEqual((result.status, result.stderr), (7, ""))


class Unharmed(unittest.TestCase):
    def test_a_lone_thread_keeps_its_registers_and_its_waits(self):
        for kind in ("compute", "wait"):
            with self.subTest(kind), unwatched([attaching.busy_program(), kind]) as running:
                command("attach", running)
                command("detach", running)
                running.child.send_signal(signal.SIGUSR1)
                result = running.finish()
                self.assertEqual((result.status, result.stdout, result.stderr), (0, "0\n", ""))

    def test_a_long_sleep_ends_when_it_would_have(self):
        code = (
            "import time, cuda_by_ctypes; print('ready', flush=True); cuda_by_ctypes.ctypes.CDLL(None).poll(0, 0, 3000)"
        )
        with unwatched([sys.executable, "-c", code], {"PYTHONPATH": harness.PROGRAMS}) as running:
            began = time.monotonic()
            time.sleep(1.5)
            command("attach", running, {"GPULEAK_HOLDERS": "0"})
            running.child.wait()
            self.assertTrue(2.9 < time.monotonic() - began < 4.4)


class Refusals(unittest.TestCase):
    def refusal(self, pid, *launcher, name="attach", path=harness.GPULEAK):
        result = harness.run([*launcher, path, name, pid], env={"LD_PRELOAD": None})
        self.assertEqual((result.status, result.stdout), (2, ""), result.stderr)
        return result.stderr

    def test_an_id_that_is_wrong_or_uses_no_cuda(self):
        self.assertIn("there is no process 99999999", self.refusal(99999999))
        with unwatched(["sh", "-c", "echo ready; read line"]) as running:
            self.assertIn("uses CUDA. `gpuleak ps` lists", self.refusal(running.child.pid))
            self.assertIn("attached neither", self.refusal(running.child.pid, name="detach"))

    def test_a_static_program(self):
        source = harness.temporary_folder() / "static.c"
        source.write_text('#include "support.h"\nint main(void) { wait_for_test(); }')
        with unwatched(
            [simulator.compile_c(source.with_suffix(""), "-static", f"-I{harness.PROGRAMS}", source)]
        ) as running:
            self.assertIn("statically linked", self.refusal(running.child.pid))

    def test_a_program_that_has_musl_as_alpine_or_debian_names_it(self):
        source = harness.temporary_folder() / "maps.c"
        source.write_text(
            '#include "support.h"\n#include <fcntl.h>\n#include <sys/mman.h>\n'
            "int main(int count, char **words) {"
            " mmap(0, 1, PROT_READ, MAP_PRIVATE, open(words[count - 1], O_RDONLY), 0); wait_for_test(); }"
        )
        built = simulator.compile_c(source.with_suffix(""), "-static", f"-I{harness.PROGRAMS}", source)
        for name in "ld-musl-x86_64.so.1", "libc.so":
            source.with_name(name).write_text("a stand-in")
            with self.subTest(name), unwatched([built, source.with_name(name)]) as running:
                self.assertIn("uses musl", self.refusal(running.child.pid))

    def test_a_stopped_process_stays_stopped(self):
        with unwatched([program()]) as running:
            running.child.send_signal(signal.SIGSTOP)
            os.waitpid(running.child.pid, os.WUNTRACED)
            self.assertIn(
                f"is stopped. Let it go on first: kill -CONT {running.child.pid}", self.refusal(running.child.pid)
            )
            self.assertIn("State:\tT", Path(f"/proc/{running.child.pid}/status").read_text())

    def test_a_traced_process(self):
        with unwatched([program()]) as running:
            code = f"import ctypes; assert not ctypes.CDLL(None).ptrace(0x4206, {running.child.pid}, 0, 0)"
            code += "; print('ready', flush=True); input()"
            with unwatched([sys.executable, "-c", code]) as tracer:
                self.assertIn(f"traced by process {tracer.child.pid} (python", self.refusal(running.child.pid))

    def test_one_that_was_started_under_gpuleak(self):
        with unwatched([program()], {"LD_PRELOAD": harness.LIBRARY}) as running:
            self.assertIn("is watched already", self.refusal(running.child.pid))
            self.assertIn("cannot be undone", self.refusal(running.child.pid, name="detach"))

    def test_missing_rights(self):
        needs_root("setpriv")
        folder = harness.temporary_folder()
        folder.chmod(0o755)
        copy = shutil.copy(harness.GPULEAK, folder)
        with unwatched([program()]) as running:
            pid = running.child.pid
            self.assertIn(f"another user's. Run: sudo {copy} attach {pid}", self.refusal(pid, *NOBODY, path=copy))
            self.assertIn("--cap-add SYS_PTRACE", self.refusal(pid, "setpriv", "--bounding-set=-sys_ptrace"))
            self.assertEqual(subprocess.call(["grep", "-q", "gpuleak.so", f"/proc/{pid}/maps"]), 1)
