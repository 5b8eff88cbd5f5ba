"""The import names of installed packages that never count as the user's own training code."""

# These packages start other people's code, and are not trainers themselves.
LAUNCHERS = frozenset(
    """
    torch ray accelerate deepspeed horovod lightning mpi4py jax joblib
    pytest _pytest coverage debugpy wandb mlflow stanch
    IPython ipykernel ipykernel_launcher colab_kernel_launcher papermill nbconvert nbclient
    jupyter jupyter_core jupyter_client jupyter_server jupyterlab jupyterhub notebook
    """.split()  # noqa: SIM905
)
# What these packages keep, they keep because the calling line asked them to.
FRAMEWORKS = LAUNCHERS | frozenset(
    """
    numpy scipy pandas polars pyarrow sklearn matplotlib PIL cv2 numba cupy google tqdm
    torchvision torchaudio torchmetrics pytorch_lightning triton flash_attn apex xformers
    tensorflow keras tf_keras tf_agents tensorboard tensorboardX jaxlib flax optax
    gym gymnasium pettingzoo shimmy stable_baselines3 sb3_contrib tianshou torchrl tensordict skrl
    transformers datasets tokenizers trl peft diffusers optuna xgboost lightgbm
    """.split()  # noqa: SIM905
)


def is_of_framework(file: str) -> bool:
    """Return whether a framework has the file. The stdlib and code with no file count too."""
    _, mark, inside = file.rpartition("-packages/")
    return not mark or inside.partition("/")[0].removesuffix(".py") in FRAMEWORKS
