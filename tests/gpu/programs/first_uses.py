"""Uses NVIDIA's libraries for the first time inside no_leaks, and then runs out of memory.

Without the preload, it starts gpuleak from inside.
"""

import contextlib

import gpuleak

gpuleak.start()
import torch  # noqa: E402

images = torch.ones(8, 8, 64, 64, device="cuda")
with gpuleak.no_leaks():
    torch.nn.functional.conv2d(images, images[:, :, :3, :3])
    torch.nn.functional.linear(images[0, 0], images[0, 0], images[0, 0, 0])
    torch.fft.fft2(images)
    torch.linalg.inv(torch.rand(64, 64, device="cuda"))
    (images.detach().requires_grad_() @ images).sum().backward()
with contextlib.suppress(gpuleak.LeakError):
    with gpuleak.no_leaks():
        kept = images + 1
    print("missed")
print(gpuleak.report()["processes"][0]["devices"][0]["pool_live_bytes"] == torch.cuda.memory_allocated())
torch.empty(1 << 40, dtype=torch.uint8, device="cuda")  # REQUEST
