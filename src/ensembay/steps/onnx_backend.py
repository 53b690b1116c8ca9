"""The local `onnxruntime` backend, for the Triton wheel, which has only the Python backend.

It refuses what NVIDIA's native backend refuses and adds nothing, so a repository that works here
works in the container.
"""

import ctypes
import importlib

import numpy as np
import onnxruntime

from ensembay.errors import BuildError
from ensembay.steps.joining import rows_of
from ensembay.steps.step import Step, Tensors
from ensembay.triton.onnx_rules import config_problems, read_signature
from ensembay.triton.providers import providers

_LEVELS = {
    -1: onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    1: onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    2: onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
}
_SHRINKAGE = "memory.enable_memory_arena_shrinkage"
_HUGE_BATCH_ROWS = 2000
_SWITCH = {"1": True, "true": True, "on": True, "0": False, "false": False, "off": False}


class TritonPythonModel(Step):
    def load(self) -> None:
        path = self.folder / "model.onnx"
        # Triton fills in model.py for a Python-based backend when the config names no file.
        if (name := self.config.get("default_model_filename")) not in (None, "", "model.py"):
            path = self.folder / name
        if path.is_dir():
            path /= "model.onnx"
        if not self.config["input"] or not self.config["output"]:
            raise BuildError("the local server cannot auto-complete: list the inputs and outputs")
        if problems := config_problems(self.config, read_signature(path)):
            raise BuildError("; ".join(problem.message for problem in problems))

        self._names = [output["name"] for output in self.config["output"]]
        on_gpu = self._triton_args["model_instance_kind"] == "GPU"
        gpu = int(self._triton_args["model_instance_device_id"]) if on_gpu else None
        wanted = providers(self.config, gpu, onnxruntime.get_available_providers())
        if on_gpu:
            onnxruntime.preload_dlls()  # CUDA and cuDNN, from their pip packages
        if "TensorrtExecutionProvider" in wanted:
            importlib.import_module("tensorrt")  # loads its libraries too
        self._run_options = onnxruntime.RunOptions()
        if arenas := self.parameter(_SHRINKAGE):
            self._run_options.add_run_config_entry(_SHRINKAGE, arenas)
        self._session = onnxruntime.InferenceSession(path, self._options(), list(wanted.items()))
        # ONNX Runtime answers a GPU that fails, now or later, by moving to the CPU.
        self._session.disable_fallback()
        if failed := wanted.keys() - self._session.get_providers():
            raise BuildError(f"{', '.join(failed)} did not start; run `ensembay doctor`")

    def run(self, inputs: Tensors) -> Tensors:
        # ONNX Runtime would store the text "b'...'" for a bytes object.
        feed = {name: _decoded(x) if x.dtype == object else x for name, x in inputs.items()}
        outputs = self._session.run(self._names, feed, self._run_options)
        if self.config["max_batch_size"] and feed and rows_of(feed) >= _HUGE_BATCH_ROWS:
            ctypes.CDLL(None).malloc_trim(0)  # one small block in use can pin a heap of free ones
        return dict(zip(self._names, outputs, strict=True))

    def _options(self) -> onnxruntime.SessionOptions:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(self.parameter("intra_op_thread_count", "0"))
        options.inter_op_num_threads = int(self.parameter("inter_op_thread_count", "0"))
        options.enable_cpu_mem_arena = self._switch("enable_mem_arena")
        options.enable_mem_pattern = self._switch("enable_mem_pattern")
        level = self.config.get("optimization", {}).get("graph", {}).get("level", 0)
        if level in _LEVELS:
            options.graph_optimization_level = _LEVELS[level]
        return options

    def _switch(self, name: str) -> bool:
        """A parameter that is on unless the config turns it off."""
        value = self.parameter(name, "1")
        if value.lower() not in _SWITCH:
            raise BuildError(f"the parameter {name} is {value!r}; write 1 or 0")
        return _SWITCH[value.lower()]


def _decoded(strings: np.ndarray) -> np.ndarray:
    return np.array([item.decode() for item in strings.flat], object).reshape(strings.shape)
