"""Runs in nnU-Net's environment: its own trainer, with its schedule fitted to a number of steps."""

import json
import os
import sys
import time
from pathlib import Path


def main(dataset: str, configuration: str, steps: str, report: str) -> None:
    import torch
    from nnunetv2.run.run_training import get_trainer_from_args

    # As nnUNetv2_train sets itself up.
    has_gpu = torch.cuda.is_available()
    torch.set_num_threads(1 if has_gpu else os.cpu_count() or 1)
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    device = torch.device("cuda" if has_gpu else "cpu")
    trainer = get_trainer_from_args(dataset, configuration, 0, "nnUNetTrainer", device=device)
    # One step to an epoch, so that the rate falls smoothly. No time goes on validation.
    trainer.num_epochs = int(steps)
    trainer.on_train_start()
    trainer.network.train()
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
