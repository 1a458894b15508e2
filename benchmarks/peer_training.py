"""Runs in nnU-Net's environment: its own trainer, with its schedule fitted to a number of steps."""

import json
import os
import sys
import time
from pathlib import Path


def main(dataset: str, configuration: str, steps: str, report: str, *flags: str) -> None:
    import torch
    from nnunetv2.run.run_training import get_trainer_from_args

    torch.set_num_threads(os.cpu_count() or 1)  # As nnUNetv2_train does for a CPU.
    torch.manual_seed(0)
    name = "nnUNetTrainer" if "mirror" in flags else "nnUNetTrainerNoMirroring"
    trainer = get_trainer_from_args(dataset, configuration, 0, name, device=torch.device("cpu"))
    # One step to an epoch, so that the rate falls smoothly. No time goes on validation.
    trainer.num_epochs = int(steps)
    trainer.on_train_start()
    trainer.network.train()
    if "hurry" in flags:
        is_flat = len(trainer.configuration_manager.patch_size) == 2
        trainer.network.to(memory_format=torch.channels_last if is_flat else torch.channels_last_3d)
    if "bfloat16" in flags and torch.cpu.get_capabilities().get("avx512_bf16"):
        # Mixed precision, as it uses on a GPU. The loss stays in single precision.
        forward = torch.autocast("cpu", torch.bfloat16)(trainer.network.forward)
        trainer.network.forward = lambda images: [it.float() for it in forward(images)]
    times = []
    for step in range(int(steps)):
        start = time.perf_counter()
        trainer.lr_scheduler.step(step)
        loss = trainer.train_step(next(trainer.dataloader_train))["loss"]
        times.append(time.perf_counter() - start)
        print(f"step {step}: loss {loss:.3f} in {times[-1]:.2f} s", flush=True)
    trainer.on_train_end()
    Path(report).write_text(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
