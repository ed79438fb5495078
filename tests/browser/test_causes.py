"""The page opens on the view that shows the cause. The cases' recordings are from a real GPU."""

import json
import re

from browser_case import BrowserCase, page_of, texts
from support import case_recordings
from support.case_labels import all_runs
from support.harness import MIB, build_with_runtime, gpuleak, line_of, run, temporary_folder

GROWTH = "shapes_of_growth.c"
# What is cut off, or lies outside the window, among the parts that must be readable.
UNREADABLE = """() => [...document.querySelectorAll(".position, .held, .figure, .remedies li, text")].filter((it) => {
    const box = it.getBoundingClientRect();
    const frame = (it.closest(".panel, .findings") ?? document.body).getBoundingClientRect();
    const isCut = it instanceof HTMLElement && it.scrollWidth > box.width + 1;
    return it.checkVisibility() && (box.left < frame.left || box.right > frame.right || isCut);
}).map((it) => it.textContent)"""


def case_page(name):
    (case,) = (case for case in all_runs() if case.name == name)
    return page_of(case_recordings.unpack(case, temporary_folder())[0])


def growth(shape, **settings):
    return run([build_with_runtime(GROWTH), shape], env=settings).process["recording"]


def first_part(page):
    return page.locator("#process section.panel").first.get_attribute("id")


def blamed_band(page):
    """The shares of the chart's width over which the band rises, and of its height that it reaches."""
    points = [tuple(map(float, it.split(","))) for it in page.get_attribute("#timeline .blamed", "points").split()]
    half = len(points) // 2
    heights = [(x, below - y) for (x, y), (_, below) in zip(points[:half], points[half:][::-1])]
    most, chart = max(height for _, height in heights), page.locator("#timeline svg").bounding_box()
    rising = [x for x, height in heights if 0.05 * most < height < 0.95 * most]
    return (max(rising) - min(rising)) / chart["width"], most / chart["height"]


class Causes(BrowserCase):
    def test_each_verdict_opens_on_its_view(self):
        for name, part in [
            ("torch_loss_history", "timeline"),
            ("torch_server_forgets_requests", "holders"),
            ("cuda_stream_per_request", "card-0"),
            ("torch_resume_keeps_checkpoint", "retained"),
            ("torch_fragmented_segment", "errors"),
            ("torch_idle_private_pool", "card-0"),
            ("torch_resnet_batch_too_big", "step"),
            ("torch_resnet_batch_too_big-fit", "fit"),
        ]:
            for width in (390, 800, 1024):
                with self.subTest(name, width=width):
                    page = self.open(case_page(name), viewport={"width": width, "height": 800})
                    self.assertEqual(first_part(page), part)
                    self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), width)
                    self.assertEqual(page.evaluate(UNREADABLE), [])

    def test_a_leak_is_told_from_the_cache_beside_it(self):
        page = self.open(case_page("torch_server_forgets_requests"))
        cache, leak = sorted(texts(page, "#holders li"))[:2]
        self.assertRegex(cache, r"service\.cache\[\*\] \d+ blocks, not growing")
        self.assertRegex(leak, r"service\.inflight\[\*\] \d+ blocks, \d+ more")
        self.assertRegex(page.text_content(".remedies li"), r"^Fix: Drop .*saves (about )?[\d.]+ MiBenough$")
        self.assertRegex(page.text_content("#card-0"), r"CUDA context.*other processes")

    def test_idle_memory_is_set_against_what_is_used(self):
        page = self.open(case_page("torch_resume_keeps_checkpoint"))
        self.assertEqual(page.text_content("#retained .figure"), "512 MiB")
        self.assertIn("held by checkpoint[*]", page.text_content("#retained .rows"))

    def test_a_step_that_is_too_big(self):
        page = self.open(case_page("torch_resnet_batch_too_big"))
        peak = page.text_content("#step .legend b.figure")
        self.assertEqual(peak, page.text_content(".figures dd"))
        self.assertRegex(page.text_content("#step .error"), r"^asked for \d")
        self.assertRegex(page.text_content("#makeup .bars"), r"layer1\.\*\.\w+ float32\[\d+, \d+, 56, 56\]")
        self.assertEqual(texts(page, "[aria-pressed=true]"), ["Most held", "Calls", "At the error"])
        request, holder = texts(page, ".finding summary.where")[:2]
        self.assertEqual(("the failed request" in request, "holds" in holder), (True, True))
        page.locator("#step .plot").press("Home")
        self.assertRegex(page.inner_text("#tip"), r"^Event \d+: ")

    def test_fit_draws_need_against_batch(self):
        page = self.open(case_page("torch_resnet_batch_too_big-fit"))
        batch, fitting = map(int, re.findall(r"\d+", page.text_content("h1")))
        self.assertEqual(texts(page, "#fit g text"), [f"batch {fitting} fits", f"batch {batch}, as run"])
        limit = float(page.get_attribute("#fit .limit", "y1"))
        under, over = (float(dot.get_attribute("cy")) for dot in page.locator("#fit .dot").all())
        self.assertTrue(over < limit < under)
        self.assertRegex(page.text_content("#step .summit"), r"^peak [\d.]+ GiB")
        self.assertEqual(page.text_content("#step h2"), "One step")

    def test_fit_draws_its_runs(self):
        script = f"exec {build_with_runtime('too_big.c')} $BLOCKS"
        env = {"SIM_CARD_BYTES": str(1024 * MIB), "BLOCKS": "14"}
        result = gpuleak("fit", "--json", "--vary", "BLOCKS", "sh", "-c", script, env=env)
        (process,) = json.loads(result.stdout)["processes"]
        page = self.open(page_of(result.folder / process["recording"]))
        self.assertEqual(first_part(page), "runs")
        self.assertEqual(texts(page, "#runs li code"), [f"BLOCKS={it['value']}" for it in process["fit"]["attempts"]])
        self.assertRegex(page.text_content("#runs li:has-text('the answer')"), r"^BLOCKS=9 .*900 MiB")

    def test_a_cap_is_shown(self):
        page = self.open(case_page("torch_resume_keeps_checkpoint"))
        for part in (".figures", "#timeline", "#card-0"):
            self.assertRegex(page.text_content(part), r"cap (is )?1\.81 GiB")
        # The cap does not count cuBLAS's 64 MiB outside the pool, but the bands do.
        self.assertIn("the cap 1.81 GiB, plus other blocks: 1.87 GiB", texts(page, "#timeline .legend .rule"))

    def test_the_lines_that_pin_a_pool_stand_out(self):
        page = self.open(case_page("torch_fragmented_segment"))
        self.assertEqual(page.text_content("#errors .pair h3"), "Free space that each line pins")
        self.assertIn("--line-0", page.get_attribute("#errors .pair .swatch", "style"))
        self.assertEqual(page.text_content("#errors .pair .figure"), "2.25 GiB")

    def test_a_graphs_rows_have_its_holder(self):
        page = self.open(case_page("torch_running_loss_graph"))
        page.fill("input[type=search]", page.text_content(".finding .held code"))
        rows = [row for row in page.locator(".site").all() if row.locator(".held").count()]
        self.assertTrue(rows)
        self.assertNotIn(["0 B", "0 B"], [texts(row, ".figure")[::2] for row in rows])

    def test_a_slow_leak_after_many_quick_allocations_is_a_ramp(self):
        page = self.open(page_of(growth("slow")))
        self.assertIn(f"{GROWTH}:{line_of(GROWTH, 'SLOW')}", page.text_content("#timeline .legend li"))
        self.assertIn("Time", texts(page, "[aria-pressed=true]"))
        self.assertGreater(min(blamed_band(page)), 0.3)

    def test_a_small_late_leak_is_shown_alone(self):
        page = self.open(page_of(growth("sliver")))
        self.assertGreater(blamed_band(page)[1], 0.6)
        self.assertEqual(page.text_content("#timeline .summit"), "the leak begins")
        self.assertIn(f"{GROWTH}:{line_of(GROWTH, 'SLIVER')}", page.text_content(".site"))
        page.locator("#timeline .legend [aria-pressed=true]").press("Enter")
        self.assertEqual(page.locator("#timeline .band").count(), 3)

    def test_two_leaks_are_summed_in_the_headline(self):
        recording = growth("two leaks", SIM_CARD_BYTES=str(4 << 30))
        page = self.open(page_of(recording))
        first, second = (float(it.split()[1]) for it in texts(page, ".where .figure")[:2])
        self.assertAlmostEqual(float(page.text_content("h1").split()[-2]), first + second, delta=0.02)
        self.assertIn(page.text_content("h1"), gpuleak("report", recording).stdout)

    def test_two_gpus_each_have_their_charts(self):
        page = self.open(page_of(growth("two gpus", SIM_DEVICES="2")))
        self.assertEqual(texts(page, "select option"), ["on GPU 1, peak 1.46 GiB", "on GPU 0, peak 9.12 MiB"])
        self.assertEqual(texts(page, "#timeline .bytes"), ["0", "500 MiB", "1,000 MiB", "1,500 MiB"])
        page.select_option("select", index=1)
        page.reload()
        self.assertEqual(page.text_content("#timeline h2"), "Memory on GPU 0 over time")
