"""Where every MiB of the card went."""

import unittest
from collections import Counter

from support import simulator
from support.harness import MIB, build_with_driver, line_of, run

SOURCE = "card.c"
SHARED_CARD = {"SIM_OTHERS_BYTES": str(1000 * MIB), "SIM_DRIVERS_BYTES": str(9 * MIB)}
MEASURED_BY_THE_DRIVER = {"blocks": 101, "rounding": 1, "cache": 128, "kernels": 96, "streams": 8, "limits": 112}


def mib_by_kind(device):
    totals = Counter()
    for row in device["card"]["rows"]:
        totals[row["kind"]] += row["bytes"] / MIB
    return dict(totals)


class Card(unittest.TestCase):
    def device(self, mode="plain", **env):
        """The device's report, and what the driver says the process used."""
        result = run([build_with_driver(SOURCE), mode], env={**SHARED_CARD, **env})
        self.assertEqual(result.status, 0, result.stderr)
        (device,) = result.process["devices"]
        return device, int(result.stdout)

    def test_the_rows_add_up(self):
        device, own_bytes = self.device()
        rest = {"context": 64, "unexplained": 0, "others": 1000, "driver": 9, "free": 8192 - 1009 - own_bytes / MIB}
        self.assertEqual(mib_by_kind(device), {**MEASURED_BY_THE_DRIVER, **rest})
        self.assertEqual(sum(row["bytes"] for row in device["card"]["rows"]), device["total_bytes"])
        self.assertEqual((device["card"]["process_bytes"], device["card"]["caveat"]), (own_bytes, None))

    def test_neighbours_too_many_to_list_are_all_counted(self):
        self.assertEqual(mib_by_kind(self.device(SIM_NEIGHBOURS="40")[0]), mib_by_kind(self.device()[0]))

    def test_a_neighbour_that_is_not_listed_is_not_the_drivers(self):
        device, _ = self.device(SIM_NEIGHBOURS="0")
        rows = mib_by_kind(device)
        self.assertEqual((rows["others"], rows.get("driver"), rows["unexplained"]), (1009, None, 0))
        self.assertIn("another container", device["card"]["caveat"])

    def test_each_overhead_has_its_line(self):
        rows = {row["kind"]: row["lines"] for row in self.device()[0]["card"]["rows"]}
        expected = {
            "blocks": [("BLOCK", 101)],
            "context": [("CONTEXT", 64)],
            "kernels": [("LAUNCH", 90), ("MODULE", 6)],
            "streams": [("STREAMS", 8)],
            "limits": [("LIMIT", 112)],
        }
        for kind, lines in expected.items():
            with self.subTest(kind):
                self.assertEqual(
                    [(line["line"], line["bytes"]) for line in rows[kind]],
                    [(line_of(SOURCE, marker), mib * MIB) for marker, mib in lines],
                )

    def test_overheads_that_were_given_back_have_no_row(self):
        device, _ = self.device("give-back")
        self.assertEqual({"kernels", "streams", "limits"} & set(mib_by_kind(device)), set())
        self.assertEqual(device["unexplained_bytes"], 0)

    def test_unexplained_memory_is_folded_into_no_other_row(self):
        plain, secret = mib_by_kind(self.device()[0]), self.device("secret")[0]
        self.assertEqual(secret["unexplained_bytes"], 300 * MIB)
        self.assertEqual(mib_by_kind(secret), {**plain, "unexplained": 300, "free": plain["free"] - 300})

    def test_another_threads_block_is_not_put_down_to_a_measured_call(self):
        program, slow = build_with_driver("block_during_load.c", "-pthread"), {"SIM_NVML_SLOW_MS": "200"}
        for moment, delay_ms in {"in the reading before the call": "100", "in the one after it": "300"}.items():
            with self.subTest(moment):
                rows = mib_by_kind(run([program, delay_ms], env={**SHARED_CARD, **slow}).process["devices"][0])
                self.assertEqual((rows["blocks"], rows["kernels"], rows["unexplained"]), (64, 6, 0))

    def test_no_thread_discards_what_another_threads_launch_has_taken(self):
        program = build_with_driver("launches_side_by_side.c", "-pthread")
        for delay_ms, nvml_ms in [("100", "0"), ("0", "0"), ("0", "30"), ("15", "30"), ("100", "30")]:
            with self.subTest(delay_ms=delay_ms, nvml_ms=nvml_ms):
                env = {**SHARED_CARD, "SIM_LOAD_MS": "300", "SIM_NVML_SLOW_MS": nvml_ms}
                rows = mib_by_kind(run([program, delay_ms], env=env).process["devices"][0])
                self.assertEqual((rows.get("kernels"), rows["unexplained"]), (92, 0))

    def test_without_nvml(self):
        for env in [{"LD_LIBRARY_PATH": simulator.driver(nvml=False).parent}, {"SIM_NVML_FAILS": "1"}]:
            with self.subTest(env):
                device, _ = self.device(**env)
                self.assertEqual((device["card"]["process_bytes"], device["unexplained_bytes"]), (None, None))
                self.assertIn("Without a reading from NVML", device["card"]["caveat"])
                self.assertEqual(mib_by_kind(device), MEASURED_BY_THE_DRIVER)

    def test_in_a_container_the_figures_are_estimates(self):
        device, own_bytes = self.device(SIM_CONTAINER="1")
        self.assertEqual((device["card"]["process_bytes"], device["unexplained_bytes"]), (None, None))
        self.assertIn("estimates", device["card"]["caveat"])
        rest = {"context": 64, "others": 1009, "free": 8192 - 1009 - own_bytes / MIB}
        self.assertEqual(mib_by_kind(device), {**MEASURED_BY_THE_DRIVER, **rest})
