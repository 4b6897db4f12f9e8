"""Run an ONNX model on the CPU."""

import os
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

ByteArray = NDArray[np.uint8]
INPUT_NAME = "input"


def load_onnx_model(model: ByteArray) -> Callable[[ByteArray], ByteArray]:
    """The returned function computes on the calling thread, and several threads may call it at once."""
    # ONNX Runtime reads this variable when it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # A memory pattern is kept for each input shape, and blocks have many shapes.
    options.enable_mem_pattern = False
    session = onnxruntime.InferenceSession(model.tobytes(), options, providers=["CPUExecutionProvider"])
    (source,) = session.get_inputs()
    return lambda values: np.asarray(session.run(None, {source.name: values})[0])
