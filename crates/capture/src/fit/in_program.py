"""Runs inside a PyTorch program under `gpuleak fit`: lifts the pool's cap, and stops the program between two steps."""

import collections
import contextlib
import gc
import os
import sys
import time
from typing import Any, Dict

# Waiting for an optimizer or a model that may never be used ends after this many times the steps that were asked for.
PATIENCE = 20


class Steps:
    def __init__(self, gpuleak: Any) -> None:
        self.gpuleak = gpuleak
        self.wanted, self.command_pid = gpuleak.steps(), gpuleak.command_pid()
        # A wrapper shares the groups of the optimizer inside it, so those stand for both.
        self.by_groups: Dict[int, int] = collections.Counter()
        self.torch: Any = sys.modules["torch"]
        self.optimizers: Any = sys.modules["torch.optim.optimizer"]
        self.lift_caps()
        self.sees_optimizers = hasattr(self.optimizers, "register_optimizer_step_post_hook")
        if self.sees_optimizers:
            self.optimizers.register_optimizer_step_post_hook(self.outside_compiler(self.after_step))

    def outside_compiler(self, hook: Any) -> Any:
        # PyTorch sets an attribute on what it is given, which a bound method refuses.
        return getattr(self.torch, "_disable_dynamo", lambda function: function)(lambda *arguments: hook(*arguments))

    def lift_caps(self) -> None:
        native = self.torch._C
        set_share = native._cuda_setMemoryFraction
        native._cuda_setMemoryFraction = self.gpuleak.note_cap
        for device in range(self.torch.cuda.device_count() if hasattr(native, "_cuda_getMemoryFraction") else 0):
            share = native._cuda_getMemoryFraction(device)
            if share < 1:
                self.gpuleak.note_cap(share, device)
                set_share(1.0, device)

    def fewest_steps(self) -> int:
        """Of any optimizer that the program has, or -1 if it has none."""
        found = [it for it in gc.get_objects() if issubclass(type(it), self.optimizers.Optimizer)]
        return min((self.by_groups[id(getattr(it, "param_groups", None))] for it in found), default=-1)

    def after_step(self, optimizer: Any, *_: Any) -> None:
        self.gpuleak.step_ended()
        self.by_groups[id(optimizer.param_groups)] += 1
        steps = self.by_groups[id(optimizer.param_groups)]
        # An optimizer's first step makes its state, so only the second shows the peak.
        if steps >= self.wanted and (self.fewest_steps() >= min(2, self.wanted) or steps >= PATIENCE * self.wanted):
            self.stop()

    def __call__(self, quiet_calls: int) -> None:
        """A call of a model has begun, after so many that set no record."""
        if self.torch.is_grad_enabled():
            self.gpuleak.note_grad_on()
        if self.by_groups or quiet_calls == 0 or quiet_calls % self.wanted:
            return
        # Training may follow a first evaluation, and a decoder many calls of a U-Net.
        has_more = self.sees_optimizers and self.fewest_steps() == 0 or self.gpuleak.has_unused_model()
        if not has_more or quiet_calls >= PATIENCE * PATIENCE * self.wanted:
            self.stop()

    def stop(self) -> None:
        """Other threads run on, and may finish a file. The command kills the process once nothing is being written."""
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        self.gpuleak.stop()
        while True:
            try:
                time.sleep(0.2)
                os.kill(self.command_pid, 0)
            except BaseException:
                os._exit(1)
