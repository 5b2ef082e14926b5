"""Adds up the ranks' numbers, to show that they find each other.

allot run --nodes 2 --gpus 2 -- torchrun sum.py
"""

import sys

import torch
from torch import distributed

distributed.init_process_group("gloo")
rank, size = distributed.get_rank(), distributed.get_world_size()
total = torch.tensor(rank)
distributed.all_reduce(total)
sys.stdout.write(f"rank {rank} of {size}: the sum is {total.item()}\n")
distributed.destroy_process_group()
