"""Programs in the Python API."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import coterie
from coterie import Code


def test_a_program_is_built_saved_loaded_and_run(client):
    whole = coterie.Slice(0, 0, 16)
    builder = coterie.ProgramBuilder([16], num_replicas=2)
    operands = [coterie.Operand(whole, whole, 4, "f32")]
    builder.add_done(
        builder.add_collective("all_reduce", builder.add_grouping(), operands, is_asynchronous=True)
    )
    builder.add_call("look", reads=[whole], annotation="a look")
    program = coterie.Program(builder.build().save(), devices=[7, 9])
    assert (program.devices, program.allocation_sizes, program.num_thunks) == ((7, 9), (16,), 3)
    with pytest.raises(coterie.Error) as caught:
        coterie.Program(program.save()[:-3])
    assert caught.value.code == Code.INVALID_ARGUMENT

    def run(device):
        values, seen = torch.full((4,), float(device)), []

        def look(arrays, cuda_stream):
            seen.append((arrays[0].address, arrays[0].size, values.tolist()))
            if len(seen) == 2:
                raise ValueError("seen enough")

        executor = coterie.Executor(
            client, program, device, local_devices=[7, 9], callbacks={"look": look}
        )
        executor.run([values])
        assert seen == [(values.data_ptr(), 16, [16] * 4)]
        with pytest.raises(coterie.Error, match="ValueError: seen enough"):
            executor.run([values], run_id=1, stream=coterie.Stream(client)).wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, [7, 9]))
