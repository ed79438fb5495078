"""A server keeps the exceptions of bad requests, and each traceback keeps a decoded image.
verdict: leak
holder: failures, decoded
"""
import torch

failures = []


def serve(request):
    decoded = torch.randn(3, 1024, 1024, device="cuda")  # BLAME
    if request % 3 == 0:
        raise ValueError(f"bad request {request}")
    return decoded.mean().item()


for request in range(150):
    try:
        serve(request)
    except ValueError as error:
        failures.append(error)
