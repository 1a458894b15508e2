"""Runs in nnU-Net's environment: nnUNetv2_predict, in mixed precision where the CPU has it."""


def main() -> None:
    import torch
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor, predict_entry_point

    initialise = nnUNetPredictor.initialize_from_trained_model_folder

    def initialise_in_bfloat16(self: nnUNetPredictor, *arguments: object, **keys: object) -> None:
        initialise(self, *arguments, **keys)
        self.network.to(memory_format=torch.channels_last_3d)
        forward = torch.autocast("cpu", torch.bfloat16)(self.network.forward)
        self.network.forward = lambda images: forward(images).float()

    if torch.cpu.get_capabilities().get("avx512_bf16"):
        nnUNetPredictor.initialize_from_trained_model_folder = initialise_in_bfloat16
    predict_entry_point()


if __name__ == "__main__":
    main()
