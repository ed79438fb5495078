"""Serves requests of varied sizes with ONNX Runtime. Arguments: what to keep, how many, and provider options."""

import sys

import numpy
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

WIDTH, LAYERS = 1024, 8
keep, requests = sys.argv[1], int(sys.argv[2])
options = dict(word.split("=") for word in sys.argv[3:])
rows = int(options.pop("rows", 1024))
weights = [numpy_helper.from_array(numpy.full((WIDTH, WIDTH), n, numpy.float32), f"w{n}") for n in range(LAYERS)]
nodes = [helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"y{n}"]) for n in range(LAYERS)]
nodes += [helper.make_node("Relu", [f"y{n}"], [f"x{n + 1}"]) for n in range(LAYERS)]
first, last = (helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, ["rows", WIDTH]) for n in (0, LAYERS))
graph = helper.make_graph(nodes, "mlp", [first], [last], weights)
model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def load():
    return onnxruntime.InferenceSession(model, providers=[("CUDAExecutionProvider", options)])  # SESSION


def serve(session, size):
    binding = session.io_binding()
    binding.bind_cpu_input("x0", numpy.zeros((size, WIDTH), numpy.float32))  # INPUT
    binding.bind_output(f"x{LAYERS}", "cuda")
    session.run_with_iobinding(binding)  # OUTPUT
    return binding.get_outputs()[0]


session, kept = load(), []
assert session.get_providers()[0] == "CUDAExecutionProvider"
if keep == "models":
    kept = [load() for _ in range(16)]
for request in range(requests):
    if keep == "sessions":
        kept.append(session := load())
    elif keep == "bindings":
        kept.append((session := load()).io_binding()._iobinding)
    output = serve(session, rows - request * 37 % (rows // 2))
    if keep == "outputs":
        kept.append(output)
print(sum(value.shape()[0] * WIDTH * 4 for value in kept) if keep == "outputs" else 0)
