"""One large prediction runs with gradients on.
verdict: oom-working-set
says: no_grad
fixed: --fixed
"""

import sys
import timm
import torch

torch.cuda.set_per_process_memory_fraction(2 * 2**30 / torch.cuda.mem_get_info()[1])
model = timm.create_model("resnet50").cuda().eval()
with torch.set_grad_enabled("--fixed" not in sys.argv):
    print(model(torch.randn(48, 3, 224, 224, device="cuda")).argmax(1))  # BLAME
