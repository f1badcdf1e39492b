"""Writes the host program: C that binds the symbols, places the buffers and starts the kernels."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from aotc.ir import Graph, Tensor, indexing
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.symbolic import Atom, Dim
from aotc.passes import groups
from aotc.passes.groups import Group, HostStep
from aotc.passes.memory import Lifetime, assign_slots
from aotc.passes.state import StateInput
from aotc.targets import c_text, scalars
from aotc.targets.kernel import Argument, Fault, FaultWord, Launch, Weight, Workspace
from aotc.targets.printer import Printer, operation
from aotc.targets.program import Step
from aotc.targets.rendering import indented
from aotc.targets.steps import Describer, flops, tensor_bytes

Buffer = Tensor | Workspace
_ALIGNMENT = 256


class HostProgram:
    """`index_limit` is the most elements that the kernels can index in one tensor, if that is limited."""

    def __init__(
        self,
        graph: Graph,
        steps: Sequence[groups.Step],
        launches: Mapping[Group, Sequence[Launch]],
        on_gpu: bool,
        index_limit: int | None = None,
    ) -> None:
        self._graph, self._launches, self._on_gpu, self._index_limit = graph, launches, on_gpu, index_limit
        self.weights: dict[Weight, int] = {}
        self.faults: dict[str, int] = {}
        self.kernels: dict[str, int] = {}
        self.steps: list[Step] = []
        self.blocks = 0
        self._lines: list[str] = []
        self._pointers: dict[Buffer, str] = {}
        self._constants: ChainMap[str, str] = ChainMap()  # C expressions that have a name in this scope
        self._atoms: ChainMap[Atom, str] = ChainMap()
        self._names = 0
        self._most_arguments = 1
        self._includes = dict.fromkeys(("program", "index"))
        self._describer = Describer()
        self._slots: dict[Buffer, int] = {}

        self._states = {x: x.op for x in graph.inputs if isinstance(x.op, StateInput)}
        self._inputs = [x for x in graph.inputs if x not in self._states]
        self._appended: set[Tensor] = set()  # the states' next values that are complete once their parts are
        for position, x in enumerate(self._inputs):
            assert isinstance(x.op, prim.Input)
            self._pointers[x] = f"run->input_data[{position}]"
            self._bind(x.op.sizes, [f"run->inputs[{position}].shape[{axis}]" for axis in range(x.rank)])
        for state in self._states.values():
            self._bind(state.sizes, [self._state_size(state, axis) for axis in range(len(state.sizes))])
        if any(prim.RUN_NUMBER in node.symbols for node in graph.nodes):
            self._bind([prim.RUN_NUMBER], ["run->number"])
        self._body(graph, steps)

    @property
    def source(self) -> str:
        declarations = [] if self._on_gpu else [f"aotc_kernel {symbol};" for symbol in self.kernels]
        includes = [f'#include "{name}.h"' for name in self._includes]
        hidden = ["#pragma GCC visibility push(hidden)", *declarations, "#pragma GCC visibility pop", ""]
        entry = ["aotc_status AOTC_ENTRY(aotc_run *run) {", f"aotc_arg args[{self._most_arguments}];"]
        entry += [*self._lines, "return AOTC_OK;", "}"]
        return indented("\n".join([*includes, "", *(hidden if declarations else []), *entry]))

    # Integers.

    def dim(self, value: Dim) -> str:
        return scalars.integer(value) if isinstance(value, int) else sym.spell(value, self._atom)

    def _atom(self, atom: Atom) -> str:
        if atom not in self._atoms:
            assert atom.kind not in sym.VARIABLES, f"{atom} is used before it has a value"
            self._atoms[atom] = self._named(
                operation(atom, [self.dim(arg) for arg in atom.args], wide=True), "n"
            )
        return self._atoms[atom]

    def _named(self, code: str, stem: str) -> str:
        if code not in self._constants:
            self._constants[code] = self.fresh_name(stem)
            self.emit(f"const int64_t {self._constants[code]} = {code};")
        return self._constants[code]

    def _bytes(self, buffer: Buffer) -> str:
        """Sizes may come from the inputs' values, so their product must not overflow."""
        factors = (buffer.dtype.itemsize, *buffer.shape) if isinstance(buffer, Tensor) else (buffer.nbytes,)
        code = self.dim(sym.product(factor for factor in factors if isinstance(factor, int)))
        for factor in factors:
            code = code if isinstance(factor, int) else f"capped_product({code}, {self.dim(factor)})"
        return code if code.isdigit() else self._named(code, "bytes")

    def _bind(self, symbols: Sequence[Atom | None], values: Sequence[str]) -> None:
        for symbol, value in zip(symbols, values, strict=False):
            if symbol:
                self._atoms[symbol] = symbol.name
                self.emit(f"int64_t {symbol.name} = {value};")

    def _assign(self, symbols: Sequence[Atom | None], values: Sequence[str]) -> None:
        self._lines += [
            f"{symbol.name} = {value};" for symbol, value in zip(symbols, values, strict=True) if symbol
        ]

    def emit(self, line: str) -> None:
        self._lines.append(line)

    def fresh_name(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    @contextmanager
    def _scope(self, opening: str, closing: str = "}") -> Iterator[None]:
        self.emit(opening)
        self._constants, self._atoms = self._constants.new_child(), self._atoms.new_child()
        yield
        self._constants, self._atoms = self._constants.parents, self._atoms.parents
        self.emit(closing)

    def _is_known(self, symbols: frozenset[Atom]) -> bool:
        return all(symbol in self._atoms for symbol in symbols)

    # Steps.

    def _body(self, graph: Graph, steps: Sequence[groups.Step]) -> None:
        guards = [
            step.node for step in steps if isinstance(step, HostStep) and isinstance(step.node.op, prim.Guard)
        ]
        unplaced = self._lifetimes(graph, steps)
        for number, step in enumerate([None, *steps], -1):
            if isinstance(step, Group):
                self._place(unplaced, number)
                if step.output not in self._appended:
                    self._launch(step)
            elif step:
                self._host_step(graph, step)
            # Guards run as soon as they can: no memory is reserved for sizes that they would refuse.
            if step is None or (isinstance(step, HostStep) and step.node.op.binds):
                guards = [guard for guard in guards if not self._try_guard(guard)]
            if step is None and graph is self._graph:
                self._fetch_states()

    def _try_guard(self, guard: Tensor) -> bool:
        assert isinstance(guard.op, prim.Guard)
        if known := self._is_known(guard.symbols):
            self._refuse_unless(
                self.dim(guard.op.condition), guard.op.message, [self.dim(v) for v in guard.op.values]
            )
        return known

    def _refuse_unless(self, condition: str, message: str, values: Sequence[str] = ()) -> None:
        array = f"(const int64_t[]){{{', '.join(values)}}}" if values else "0"
        self.emit(f"if (!({condition})) return aotc_refuse(run, {c_text.string_literal(message)}, {array});")

    def _launch(self, group: Group) -> None:
        self._lines += ["", c_text.comment(", ".join(group.origins))]
        self._check_indices_fit(group)
        some_output = sym.product(sym.at_least(extent, 1) for extent in group.output.shape)
        for launch in self._launches[group] if some_output != 0 else ():
            symbol, step = launch.kernel.symbol, len(self.steps)
            number = self.kernels.setdefault(symbol, len(self.kernels))
            self._set_arguments(launch.arguments)
            call = f"aotc_call(run, {step}, {symbol}, args)"
            if self._on_gpu:
                grid = f"{self.dim(launch.groups)}, {launch.threads}"
                call = f"aotc_launch(run, {step}, {number}, {grid}, {len(launch.arguments)}, args)"
            conditions = [self.dim(condition) for condition in (some_output, launch.when) if condition != 1]
            self.emit((f"if ({' && '.join(conditions)}) " if conditions else "") + f"AOTC_TRY({call});")
            self.steps.append(self._describer.describe(group, launch, self._slots, self.weights))
            if launch is self._launches[group][-1]:
                self.emit(
                    f"aotc_count(run, {step}, {self.dim(flops(group))}, {self.dim(tensor_bytes(group))});"
                )

    def _check_indices_fit(self, group: Group) -> None:
        stored = (*group.inputs, group.output, *(node for node in group.anchors))
        for x in stored if self._index_limit else ():
            limit = (self._index_limit or 0) * x.dtype.itemsize
            if (
                sym.at_least(limit, x.nbytes) != 1
                and (fits := f"{self._bytes(x)} <= {limit}") not in self._constants
            ):
                self._constants[fits] = "1"
                self._refuse_unless(
                    fits, f"a tensor would have over {self._index_limit} elements, the most for this target"
                )

    def _set_arguments(self, arguments: Sequence[Argument]) -> None:
        """All launches share one array, or a model of thousands would overflow a small stack."""
        self._most_arguments = max(self._most_arguments, len(arguments))
        self.emit(", ".join(f"args[{k}].{self._argument(each)}" for k, each in enumerate(arguments)) + ";")

    def _argument(self, argument: Argument) -> str:
        match argument:
            case Tensor() | Workspace():
                return f"buffer = {self._pointers[argument]}"
            case Weight():
                return f"buffer = run->weights[{self.weights.setdefault(argument, len(self.weights))}]"
            case FaultWord():
                return "buffer = run->fault"
            case Fault(message):
                return f"size = {1 + self.faults.setdefault(message, len(self.faults))}"
        return f"size = {self.dim(argument)}"

    def _host_step(self, graph: Graph, step: HostStep) -> None:
        op = step.node.op
        if not isinstance(op, prim.Guard):
            self._lines += ["", c_text.comment(step.node.origin)]
        if isinstance(op, prim.Read):
            self._read(step, op)
        elif isinstance(op, prim.Control):
            results = [self.fresh_name("result") for _ in op.sizes]
            self._lines += [f"void *{name} = 0;" for name in results]
            for node in graph.users(step.node):
                assert isinstance(node.op, prim.Result)
                self._pointers[node] = results[node.op.position]
            for sizes in op.sizes:
                self._bind(sizes, ["0"] * len(sizes))
            if isinstance(op, prim.If):
                self._branch(step, op, results)
            elif isinstance(op, prim.Loop):
                self._loop(step, op, results)

    def _read(self, step: HostStep, op: prim.Read) -> None:
        [x] = step.node.inputs
        if step.operands:
            name = self.fresh_name("fetched")
            self.emit(f"int64_t {name}[{x.size}];")
            self.emit(f"AOTC_TRY(aotc_read(run, {name}, {self._pointers[step.operands[0]]}, sizeof {name}));")
            values = [f"{name}[{position}]" for position in range(len(op.symbols))]
        else:
            self._includes |= dict.fromkeys(("elementary", "narrow"))
            block = _HostPrinter(self, x, self._inputs).block()
            values = [block.value(x, index) for index in np.ndindex(indexing.typical(x.shape))]
            self.emit(str(block))
        self._bind(op.symbols, values)

    def input_on_host(self, x: Tensor) -> str:
        assert isinstance(x.op, prim.Input)
        tensor, name = (
            f"run->inputs[{self._inputs.index(x)}]",
            x.op.name.replace("{", "{{").replace("}", "}}"),
        )
        if self._on_gpu:
            problem = f'input "{name}" decides a size or a branch, so it must be in host memory'
            self._refuse_unless(f"!{tensor}.memory", problem)
        return f"{tensor}.data"

    def _branch(self, step: HostStep, op: prim.If, results: Sequence[str]) -> None:
        openings = (f"if ({self.dim(op.condition)}) {{", "else {")
        for opening, body, steps in zip(openings, op.bodies, step.bodies, strict=True):
            with self._scope(opening):
                self._body(body, steps)
                for name, sizes, x in zip(results, op.sizes, body.outputs, strict=True):
                    self.emit(f"{name} = {self._pointers[x]};")
                    self._assign(sizes, [self.dim(extent) for extent in x.shape])

    def _loop(self, step: HostStep, op: prim.Loop, results: Sequence[str]) -> None:
        """Each result has a block of its own, into which the body's outputs are copied."""
        [body], iteration, carried = op.bodies, op.iteration.name, len(step.operands)
        blocks = [self._new_block() for _ in results]

        def keep(position: int, x: Tensor, before: str = "0") -> None:
            size, result = self._bytes(x), results[position]
            offset = before if before == "0" else self._named(f"capped_product({size}, {before})", "bytes")
            self.emit(
                f"AOTC_TRY(aotc_reserve(run, {blocks[position]}, {offset} + {size}, {offset}, &{result}));"
            )
            self.emit(f"AOTC_TRY(aotc_copy(run, (char *){result} + {offset}, {self._pointers[x]}, {size}));")

        for position, x in enumerate(step.operands):
            keep(position, x)
            self._assign(op.sizes[position], [self.dim(extent) for extent in x.shape])
        with self._scope(
            f"for (int64_t {iteration} = 0; {iteration} < {self.dim(op.limit)}; {iteration}++) {{"
        ):
            self._atoms[op.iteration] = iteration
            for x, result, sizes in zip(body.inputs, results, op.sizes, strict=False):
                assert isinstance(x.op, prim.Input)
                self._pointers[x] = result
                self._bind(x.op.sizes, [size.name if size else "" for size in sizes])
            self._body(body, step.bodies[0])
            for position, (x, sizes) in enumerate(zip(body.outputs, op.sizes, strict=True)):
                shape = [self.dim(extent) for extent in x.shape]
                if position >= carried:
                    for size, extent in zip(sizes[1:], shape, strict=True):
                        if size:
                            problem = "a value that a loop stacks changes its size from {} to {}"
                            self._refuse_unless(
                                f"!{iteration} || {size.name} == {extent}", problem, [size.name, extent]
                            )
                    shape.insert(0, f"{iteration} + 1")
                keep(position, x, iteration if position >= carried else "0")
                self._assign(sizes, shape)
            if op.proceed != 1:
                self.emit(f"if (!({self.dim(op.proceed)})) break;")

    # Memory.

    def _new_block(self) -> int:
        self.blocks += 1
        return self.blocks - 1

    def _lifetimes(self, graph: Graph, steps: Sequence[groups.Step]) -> dict[Buffer, Lifetime]:
        last: dict[Buffer, int] = {x: number for number, step in enumerate(steps) for x in step.inputs}
        last.update(dict.fromkeys(graph.outputs, len(steps)))
        lifetimes: dict[Buffer, Lifetime] = {}
        for number, step in enumerate(steps):
            if isinstance(step, Group):
                spaces = [
                    a for launch in self._launches[step] for a in launch.arguments if isinstance(a, Workspace)
                ]
                buffers: list[Buffer] = [step.output, *spaces]
                for buffer in buffers:
                    lifetimes[buffer] = Lifetime(
                        number, last.get(buffer, number), sym.estimate(buffer.nbytes)
                    )
        return lifetimes

    def _place(self, unplaced: dict[Buffer, Lifetime], step: int) -> None:
        """If a step's buffers have no place yet, starts a segment: a block for all of known size."""
        if not unplaced or next(iter(unplaced.values())).first > step:
            return
        sizes = {b: b.shape if isinstance(b, Tensor) else (b.nbytes,) for b in unplaced}
        ready = {
            b: unplaced.pop(b)
            for b, dims in sizes.items()
            if all(self._is_known(sym.symbols(d)) for d in dims)
        }
        outputs = self._graph.outputs
        shown = min((state.output for state in self._states.values()), default=len(outputs))
        for position, x in enumerate(outputs[:shown]):
            if ready.pop(x, None):
                self._place_output(position, x)
        for x, state in self._states.items():
            if ready.pop(outputs[state.output], None):
                self._place_state(x, state, ready)
        slots: dict[int, list[Buffer]] = {}
        for buffer, slot in zip(ready, assign_slots(list(ready.values())), strict=True):
            slots.setdefault(slot, []).append(buffer)
        if not slots:
            return
        arena, offsets = self.fresh_name("arena"), ["0"]
        for buffers in slots.values():
            largest, *others = dict.fromkeys(map(self._bytes, buffers))
            for size in others:
                both_fixed = size.isdigit() and largest.isdigit()
                largest = (
                    max(size, largest, key=int)
                    if both_fixed
                    else self._named(f"max_i64({largest}, {size})", "bytes")
                )
            offsets.append(
                self._named(f"({offsets[-1]} + {largest} + {_ALIGNMENT - 1}) & -{_ALIGNMENT}", "offset")
            )
            self._pointers.update(dict.fromkeys(buffers, f"(char *){arena} + {offsets[-2]}"))
            self._slots.update(dict.fromkeys(buffers, len(self._slots)))
        self.emit(f"void *{arena};")
        self.emit(f"AOTC_TRY(aotc_reserve(run, {self._new_block()}, {offsets[-1]}, 0, &{arena}));")

    def _place_output(self, position: int, x: Tensor) -> None:
        self._pointers[x] = name = f"output{position}"
        self.emit(f"void *{name};")
        self.emit(f"AOTC_TRY(aotc_output(run, {position}, {self._shape(x)}, &{name}));")

    def _shape(self, x: Tensor) -> str:
        """Two arguments: the rank, and the sizes."""
        return f"{x.rank}, (const int64_t[]){{{', '.join(map(self.dim, x.shape))}}}" if x.rank else "0, 0"

    # State.

    def _state_size(self, state: StateInput, axis: int) -> str:
        kept = f"run->state_shapes[{state.number}][{axis}]"
        if axis == 0 and state.appended is not None:
            return f"max_i64({kept}, run->least_length)"
        return f"run->has_state ? {kept} : {self.dim(state.first_sizes[axis])}"

    def _fetch_states(self) -> None:
        for x, state in self._states.items():
            self._pointers[x] = name = f"state{state.number}"
            self.emit(f"void *{name}; {c_text.comment(state.name)}")
            self.emit(f"AOTC_TRY(aotc_state_in(run, {state.number}, {self._bytes(x)}, &{name}));")

    def _place_state(self, x: Tensor, state: StateInput, ready: dict[Buffer, Lifetime]) -> None:
        """Where the next value is the last and then a part, that part's kernel writes it into place."""
        y = self._graph.outputs[state.output]
        part = None if state.appended is None else self._graph.outputs[state.appended]
        is_aligned = not self._on_gpu or sym.mod(sym.product((x.dtype.itemsize, *x.shape[1:])), 16) == 0
        if part and is_aligned and y.op == prim.Concat(0) and y.inputs == (x, part) and ready.pop(part, None):
            name, keep = self._pointers[x], self._bytes(x)
            self._pointers[part] = f"(char *){name} + {keep}"
            self._appended.add(y)
        else:
            name, keep = f"next_state{state.number}", "-1"
            self.emit(f"void *{name};")
        self._pointers[y] = name
        arguments = f"{state.number}, {self._shape(y)}, {self._bytes(y)}, {keep}"
        self.emit(f"AOTC_TRY(aotc_state_out(run, {arguments}, &{name}));")


class _HostPrinter(Printer):
    """Prints the little that the host computes itself, from the caller's inputs and small constants."""

    def __init__(self, host: HostProgram, x: Tensor, inputs: Sequence[Tensor]) -> None:
        super().__init__(Group((x,), tuple(inputs)))
        self._host = host

    def buffer(self, x: Tensor) -> str:
        element = scalars.storage_type(x.dtype)
        if isinstance(x.op, prim.Constant):
            values = (scalars.narrowed(scalars.literal(value, x.dtype), x.dtype) for value in x.op.array.flat)
            return f"((const {element}[]){{{', '.join(values)}}})"
        return f"((const {element} *){self._host.input_on_host(x)})"

    def size(self, atom: Atom, wide: bool) -> str:
        return self._host.dim(atom.expr)

    def fresh_name(self, stem: str) -> str:
        return self._host.fresh_name(stem)
