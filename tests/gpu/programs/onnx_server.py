"""Serves a model with ONNX Runtime. Arguments: the port, and then names and values of `keep` or of provider options."""

import json
import sys
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

WIDTH, LAYERS = 1024, 8
options = dict(zip(sys.argv[2::2], sys.argv[3::2]))
keeps, kept, random = options.pop("keep", None), [], numpy.random.default_rng(0)
matrices = random.standard_normal((LAYERS, WIDTH, WIDTH), numpy.float32) / 22
weights = [numpy_helper.from_array(matrix, f"w{n}") for n, matrix in enumerate(matrices)]
nodes = [helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"y{n}"]) for n in range(LAYERS)]
nodes += [helper.make_node("Relu", [f"y{n}"], [f"x{n + 1}"]) for n in range(LAYERS)]
first, last = (helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, ["rows", WIDTH]) for n in (0, LAYERS))
graph = helper.make_graph(nodes, "mlp", [first], [last], weights)
model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
session = onnxruntime.InferenceSession(model, providers=[("CUDAExecutionProvider", options)])
assert session.get_providers()[0] == "CUDAExecutionProvider"
inputs = random.standard_normal((8192, WIDTH), numpy.float32)


def infer(rows):
    binding = session.io_binding()
    binding.bind_cpu_input("x0", inputs[:rows])
    binding.bind_output(f"x{LAYERS}", "cuda")
    session.run_with_iobinding(binding)  # LEAK
    if keeps:
        kept.append(binding.get_outputs()[0])
    return zlib.crc32(binding.copy_outputs_to_cpu()[0][-1].tobytes())


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        checksum = infer(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["rows"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"checksum": checksum}).encode())


class Server(HTTPServer):
    request_queue_size = 64


# The largest request comes first, so that too low a limit ends the start.
infer(len(inputs))
Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
