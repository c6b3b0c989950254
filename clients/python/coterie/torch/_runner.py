"""What runs one clique's calls. _cpu.py and _gpu.py follow torch's rules for each device."""

import threading
from abc import ABC, abstractmethod

import coterie
from coterie.torch._tensors import Launch, Operands
from coterie.torch._work import Work


class Runner(ABC):
    """Thread-safe, since autograd's threads and futures' callbacks make calls too."""

    def __init__(self, clique: coterie.Clique) -> None:
        self.clique = clique
        self.lock = threading.RLock()

    @abstractmethod
    def run(self, operands: Operands, launch: Launch) -> None:
        """Makes a synchronous call."""

    @abstractmethod
    def start(self, operands: Operands, launch: Launch) -> Work:
        """Starts an asynchronous call."""

    @abstractmethod
    def drain(self) -> None:
        """Waits for the calls so far, and raises none of their failures."""

    @abstractmethod
    def detach(self) -> list[coterie.Event]:
        """Events for the calls in flight, which from now on finish without Python's help."""
