"""Streams, cuDNN, cuBLAS, cuFFT, cuSOLVER and NCCL each take memory that PyTorch does not count. It must all add up.
verdict: healthy
"""
import torch
import torch.distributed as dist

streams = [torch.cuda.Stream() for _ in range(4)]
image = torch.nn.Conv2d(3, 64, 7).cuda()(torch.randn(8, 3, 224, 224, device="cuda"))
spectrum = torch.fft.fft2(image)
inverse = torch.linalg.inv(torch.randn(512, 512, device="cuda") @ torch.randn(512, 512, device="cuda"))
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(inverse.contiguous())
torch.cuda.synchronize()
