"""The examples run, and print what they should, on every transport."""

import os
import subprocess
import sys

import pytest
from support import PATIENCE, ROOT
from support.commands import outcome, output_of
from support.compiler import built
from support.devices import has_cuda

from skiff.daemon import local_daemon

EXAMPLES = ROOT / "examples"
# Runs the example and then `generate` in one interpreter, because the imports cost more than both.
EXAMPLE_THEN_GENERATE = """
import runpy, sys
sys.modules["scipy"] = None  # or Transformers imports it, for other models
from transformers import AutoModelForCausalLM, AutoTokenizer

example = runpy.run_path(sys.argv.pop(), run_name="__main__")
name = "distilbert/distilgpt2"
tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left", pad_token="<|endoftext|>")
inputs = tokenizer(example["PROMPTS"], padding=True, return_tensors="pt")
model = AutoModelForCausalLM.from_pretrained(name)
tokens = model.generate(**inputs, do_sample=False, max_new_tokens=example["NEW_TOKENS"])
print(*tokens[:, inputs.input_ids.shape[1] :].tolist(), sep="\\n")
"""


@pytest.fixture
def run_client(transport):
    """Runs a client against serve_table.py, and checks that it added one to every element."""
    command = [sys.executable, EXAMPLES / "serve_table.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:

        def run(*client):
            output = output_of(*client, server.stdout.readline().strip())
            assert server.wait(PATIENCE) == 0
            assert server.stdout.read() == f"added one: the table sums to {256 * 500_500}\n"
            return output

        yield run
        server.kill()


def test_fused_sum(transport):
    assert sorted(output_of(sys.executable, EXAMPLES / "fused_sum.py").splitlines()) == [
        "the mean runs from 1.5 to 1.5",
        f"worker 0 used {transport}",
        f"worker 1 used {transport}",
    ]


def test_async_client(transport, run_client):
    output = run_client(sys.executable, EXAMPLES / "async_client.py")
    assert output == f"over {transport}: rows [  7. 500.  42.], 1000 in all, up to 999.0\n"


@pytest.mark.parametrize("queue_depth", ["16", "1024"])
def test_event_loop(transport, run_client, monkeypatch, queue_depth):
    monkeypatch.setenv("SKIFF_QUEUE_DEPTH", queue_depth)
    output = run_client(built(EXAMPLES / "event_loop.c"))
    assert output == f"over {transport}: 1000 rows landed\n"


@pytest.mark.parametrize("name", ["triad", "matrix_product", "sparse_product", "jacobi"])
def test_kernel_example_on_the_best_device(name):
    device = "cuda:0" if has_cuda() else "opencl:0"
    output = output_of(sys.executable, EXAMPLES / f"{name}.py")
    assert output == f"fused on {device}: correct\nunfused on {device}: correct\n"


def test_jacobi_at_a_given_daemon_over_tcp(monkeypatch):
    monkeypatch.setenv("SKIFF_TRANSPORT", "tcp")
    with local_daemon() as address:
        output = output_of(sys.executable, EXAMPLES / "jacobi.py", address, address, "--device=cpu")
    assert output == "fused on cpu: correct\nunfused on cpu: correct\n"


@pytest.mark.timeout(600)  # the first run downloads the model
def test_prefill_and_decode_give_the_tokens_of_one_process(monkeypatch):
    # The default is in the home, which each test has anew.
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", str(ROOT / "build/caches/huggingface")))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # idle threads spin
    script = EXAMPLES / "prefill_decode.py"
    result = outcome(sys.executable, "-c", EXAMPLE_THEN_GENERATE, script, timeout=580)
    assert result.returncode == 0, result.stderr
    tokens = [line[line.rindex("[") :] for line in result.stdout.splitlines()]
    assert len(tokens) == 24
    assert tokens[:12] == tokens[12:]
