"""Layers, optimisers, models and sweeps, written in the public graph operations."""

from labgraph.nn import initializers, losses, metrics, optimizers
from labgraph.nn.callbacks import Callback, Checkpoint, EarlyStopping
from labgraph.nn.data import pad_sequences
from labgraph.nn.history import History
from labgraph.nn.layers.base import Layer, set_seed
from labgraph.nn.layers.convolutional import Conv1D, Conv2D, ConvTranspose2D, MaxPool2D, UpSampling2D
from labgraph.nn.layers.core import Activation, Dense, Dropout, Embedding, Flatten, Lambda, Masking, Reshape
from labgraph.nn.layers.normalization import BatchNorm, LayerNorm
from labgraph.nn.layers.recurrent import GRU, LSTM, RNN, Bidirectional, SimpleRNN
from labgraph.nn.model import Model
from labgraph.nn.model_files import load
from labgraph.nn.modes import in_mode
from labgraph.nn.optimizers import SGD, Adam, AdamW, Optimizer, RMSprop
from labgraph.nn.sequential import Sequential
from labgraph.nn.sweeps import Run, Sweep, WorkerDied, sweep
from labgraph.nn.tensor_files import CheckpointError

__all__ = [
    "GRU", "LSTM", "RNN", "SGD", "Activation", "Adam", "AdamW", "BatchNorm", "Bidirectional", "Callback",
    "Checkpoint", "CheckpointError", "Conv1D", "Conv2D", "ConvTranspose2D", "Dense", "Dropout",
    "EarlyStopping", "Embedding", "Flatten", "History", "Lambda", "Layer", "LayerNorm", "Masking",
    "MaxPool2D", "Model", "Optimizer", "RMSprop", "Reshape", "Run", "Sequential", "SimpleRNN", "Sweep",
    "UpSampling2D", "WorkerDied", "in_mode", "initializers", "load", "losses", "metrics", "optimizers",
    "pad_sequences", "set_seed", "sweep",
]  # fmt: skip
