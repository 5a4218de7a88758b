"""An ONNX model with FINN's annotations and FINN's method names."""

import ast
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from finnlike.core.datatype import DataType
from finnlike.core.graph import edits
from finnlike.core.graph.domains import HARDWARE_DOMAIN, canonical_domain, domain_of
from finnlike.core.graph.index import GraphIndex
from finnlike.core.graph.layouts import keep_layouts_as_built
from finnlike.core.graph.model_file import parse_model, read_model
from finnlike.core.operator_classes import versions_of, wrap
from finnlike.errors import InputError

if TYPE_CHECKING:
    from finnlike.core.model_views import NetronView

__all__ = ["ModelWrapper"]

_Result = TypeVar("_Result")


class _Pass(Protocol):
    """A `Transformation`, ours or QONNX's."""

    def apply(self, model: "ModelWrapper") -> tuple["ModelWrapper", bool]: ...


class ModelWrapper:
    """Wraps a ModelProto (shared, unless `make_deepcopy`), its bytes, or the file at a path.

    `graph` may be edited directly at any time. A tensor's shape, type, value and producer are
    found in constant time. Its consumers take a sweep over the nodes, because an input that was
    rewired in place leaves no other trace.
    """

    def __init__(
        self,
        onnx_model_proto: ModelProto | bytes | str | os.PathLike[str],
        make_deepcopy: bool = False,
        fix_float64: bool = False,
        fix_missing_initializer_valueinfo: bool = True,
    ) -> None:
        if isinstance(onnx_model_proto, ModelProto):
            self._model = _copy_of(onnx_model_proto) if make_deepcopy else onnx_model_proto
        elif isinstance(onnx_model_proto, bytes):
            self._model = parse_model(onnx_model_proto, "the given data")
        else:
            self._model = read_model(onnx_model_proto)
        self._index = GraphIndex()
        self._names_made = 0
        if HARDWARE_DOMAIN in self.get_opset_imports():
            keep_layouts_as_built(self.graph)
        if fix_float64:
            self._narrow_float64()
        if fix_missing_initializer_valueinfo:
            self._declare_initializers()

    def __reduce__(self) -> tuple[type["ModelWrapper"], tuple[ModelProto, bool, bool, bool]]:
        return type(self), (self._model, False, False, False)

    @property
    def model(self) -> ModelProto:
        return self._model

    @model.setter
    def model(self, model: ModelProto) -> None:
        self._model = model
        self._index.forget()

    _model_proto = model  # FINN's scripts use this name too, underscore and all.

    @property
    def graph(self) -> GraphProto:
        return self._model.graph

    @graph.setter
    def graph(self, graph: GraphProto) -> None:
        self._model.graph.CopyFrom(graph)
        self._index.forget()

    def save(self, filename: str | os.PathLike[str]) -> None:
        Path(filename).write_bytes(self._model.SerializeToString(deterministic=True))

    def show_in_netron(self, *, port: int = 0, browse: bool | None = None) -> "NetronView":
        """Serves the model as it is now to Netron, on 127.0.0.1 and by default on a free port.

        A notebook shows the result, and elsewhere a browser opens. The server runs until
        the result's `close()`, the next call or the end of the process; a script can `wait()`.
        """
        from finnlike.core.model_views import open_in_netron

        return open_in_netron(self._model, port, browse)

    def __repr__(self) -> str:
        count = len(self.graph.node)
        return f"<{type(self).__name__} {self.graph.name!r}: {count:,} node{'s' * (count != 1)}>"

    def _repr_svg_(self) -> str | None:
        from finnlike.core.model_views import model_svg

        return model_svg(self.graph, self._tensor_labels)

    def _tensor_labels(self, name: str) -> tuple[str, str]:
        """The tensor's shape and its data type, as the drawing shows them."""
        try:
            shape, datatype = self.get_tensor_shape(name), str(self.get_tensor_datatype(name))
        except InputError:
            return "", "?"
        size = "\N{MULTIPLICATION SIGN}".join(map(str, shape or ()))
        return size, "" if datatype == "FLOAT32" else datatype

    # Passes

    def analysis(self, analysis_fxn: Callable[["ModelWrapper"], _Result]) -> _Result:
        return analysis_fxn(self)

    def transform(
        self,
        transformation: _Pass,
        make_deepcopy: bool = True,
        cleanup: bool = True,
        apply_to_subgraphs: bool = False,
        use_preorder_traversal: bool = True,
    ) -> "ModelWrapper":
        """Apply a pass, to a copy by default, until it no longer asks to run again."""
        model = self
        if make_deepcopy:
            model = type(self)(self._model, True, fix_missing_initializer_valueinfo=False)
        if apply_to_subgraphs and not use_preorder_traversal:
            model._transform_subgraphs(transformation, cleanup, use_preorder_traversal)
        run_again = True
        while run_again:
            model, run_again = transformation.apply(model)
        if cleanup:
            model.cleanup()
        if apply_to_subgraphs and use_preorder_traversal:
            model._transform_subgraphs(transformation, cleanup, use_preorder_traversal)
        return model

    def cleanup(self) -> "ModelWrapper":
        """Tidy the graph in place, without changing what it computes.

        Drops unused tensors and inputs that have initializers, sorts the nodes, puts the constant
        last in Add and Mul, and gives each user of a shared initializer its own copy.
        """
        edits.remove_static_inputs(self._model)
        edits.remove_unused_tensors(self.graph)
        edits.sort_nodes(self.graph)
        edits.put_constants_last(self.graph)
        edits.unshare_initializers(self.graph)
        self._index.forget()
        return self

    # Shapes and values

    def get_tensor_valueinfo(self, tensor_name: str) -> ValueInfoProto | None:
        return self._value_info(tensor_name, may_be_new=False)

    def get_tensor_shape(
        self, tensor_name: str, fix_missing_init_shape: bool = False
    ) -> list[int] | None:
        """The shape, with 0 for a symbolic axis; None if the model does not state one."""
        info = self.get_tensor_valueinfo(tensor_name)
        if info is not None and info.type.tensor_type.HasField("shape"):
            return [axis.dim_value for axis in info.type.tensor_type.shape.dim]
        initializer = self._index.find(self.graph, "initializer", tensor_name)
        if initializer is None:
            return None
        if fix_missing_init_shape:
            self.set_tensor_shape(tensor_name, initializer.dims, initializer.data_type)
        return list(initializer.dims)

    def set_tensor_shape(
        self, tensor_name: str, tensor_shape: Iterable[int], dtype: int | None = None
    ) -> None:
        """Declare the tensor's shape and element type.

        `dtype` is a TensorProto element type. By default it is kept, or FLOAT if new.
        """
        info = self._value_info(tensor_name, may_be_new=True)
        if info is None:
            info = self.graph.value_info.add(name=tensor_name)
        tensor_type = info.type.tensor_type
        if not (dtype or tensor_type.elem_type):
            initializer = self._index.find(self.graph, "initializer", tensor_name, may_be_new=True)
            dtype = TensorProto.FLOAT if initializer is None else initializer.data_type
        tensor_type.elem_type = dtype or tensor_type.elem_type
        tensor_type.shape.Clear()
        tensor_type.shape.SetInParent()
        for size in tensor_shape:
            tensor_type.shape.dim.add(dim_value=int(size))

    @overload
    def get_initializer(
        self, tensor_name: str, return_dtype: Literal[False] = False
    ) -> NDArray[Any] | None: ...

    @overload
    def get_initializer(
        self, tensor_name: str, return_dtype: Literal[True]
    ) -> tuple[NDArray[Any], int] | tuple[None, None]: ...

    def get_initializer(self, tensor_name: str, return_dtype: bool = False) -> Any:
        """The value or None; with `return_dtype`, paired with its TensorProto element type."""
        initializer = self._index.find(self.graph, "initializer", tensor_name)
        if initializer is None:
            return (None, None) if return_dtype else None
        value = numpy_helper.to_array(initializer)
        return (value, initializer.data_type) if return_dtype else value

    def set_initializer(self, tensor_name: str, tensor_value: ArrayLike) -> None:
        """Set the value, shape and element type. The annotations stay."""
        value = np.asarray(tensor_value)
        native = value.astype(value.dtype.newbyteorder("="), copy=False)
        tensor = numpy_helper.from_array(value if value.dtype.isnative else native, tensor_name)
        initializer = self._index.find(self.graph, "initializer", tensor_name, may_be_new=True)
        if initializer is None:
            initializer = self.graph.initializer.add()
        initializer.CopyFrom(tensor)
        self.set_tensor_shape(tensor_name, value.shape, tensor.data_type)

    def del_initializer(self, initializer_name: str) -> None:
        edits.keep_only(self.graph.initializer, lambda entry: entry.name != initializer_name)

    def check_all_tensor_shapes_specified(self, fix_missing_init_shape: bool = False) -> bool:
        used = (name for node in self.graph.node for name in (*node.input, *node.output) if name)
        return all(self.get_tensor_shape(name, fix_missing_init_shape) is not None for name in used)

    def make_empty_exec_context(self) -> dict[str, NDArray[Any]]:
        """Every tensor of known shape by name: its initializer, else zeros."""
        context = {}
        for info in (*self.graph.input, *self.graph.value_info, *self.graph.output):
            shape = self.get_tensor_shape(info.name)
            if shape is not None:
                element_type = info.type.tensor_type.elem_type or TensorProto.FLOAT
                context[info.name] = np.zeros(shape, helper.tensor_dtype_to_np_dtype(element_type))
        return context | {t.name: numpy_helper.to_array(t) for t in self.graph.initializer}

    # Annotations

    def get_tensor_datatype(self, tensor_name: str) -> DataType:
        """The annotated type; without one, FLOAT16 in a float16 container and else FLOAT32."""
        name = self._annotation(tensor_name, "finn_datatype")
        if name is None:
            info = self.get_tensor_valueinfo(tensor_name)
            is_half = info is not None and info.type.tensor_type.elem_type == TensorProto.FLOAT16
            name = "FLOAT16" if is_half else "FLOAT32"
        try:
            return DataType[name]
        except (KeyError, TypeError) as error:
            raise InputError(f"tensor {tensor_name!r}: {error.args[0]}") from None

    def set_tensor_datatype(self, tensor_name: str, datatype: DataType | None) -> None:
        self._annotate(tensor_name, "finn_datatype", None if datatype is None else str(datatype))

    def get_tensor_layout(self, tensor_name: str) -> list[str] | None:
        return self._literal_annotation(tensor_name, "tensor_layout", list)

    def set_tensor_layout(self, tensor_name: str, data_layout: Sequence[str] | None) -> None:
        text = None if data_layout is None else repr([str(axis) for axis in data_layout])
        self._annotate(tensor_name, "tensor_layout", text)

    def get_tensor_sparsity(self, tensor_name: str) -> dict[str, Any] | None:
        return self._literal_annotation(tensor_name, "tensor_sparsity", dict)

    def set_tensor_sparsity(self, tensor_name: str, sparsity_dict: dict[str, Any] | None) -> None:
        with np.printoptions(legacy="1.25"):  # NumPy scalars as plain literals.
            text = None if sparsity_dict is None else repr(sparsity_dict)
        self._annotate(tensor_name, "tensor_sparsity", text)

    def get_metadata_prop(self, key: str) -> str | None:
        entries = (*self.graph.metadata_props, *self._model.metadata_props)
        return next((entry.value for entry in entries if entry.key == key), None)

    def set_metadata_prop(self, key: str, value: str) -> None:
        entries = (*self.graph.metadata_props, *self._model.metadata_props)
        existing = [entry for entry in entries if entry.key == key]
        for entry in existing or [self.graph.metadata_props.add(key=key)]:
            entry.value = value

    # Names

    def get_first_global_in(self) -> str:
        return self.graph.input[0].name

    def get_first_global_out(self) -> str:
        return self.graph.output[0].name

    def get_all_tensor_names(self) -> list[str]:
        return edits.tensor_names(self.graph)

    def make_new_valueinfo_name(self) -> str:
        """A name that is unused and was not handed out before. It is the same in every run."""
        while True:
            self._names_made += 1
            name = f"tensor_{self._names_made}"
            if self._value_info(name, may_be_new=True) is None and not self._index.knows(name):
                return name

    def rename_tensor(self, old_name: str, new_name: str) -> None:
        edits.rename_tensors(self.graph, {old_name: new_name})
        self._index.forget()

    # Structure

    def find_producer(self, tensor_name: str) -> NodeProto | None:
        producer: NodeProto | None = self._index.find(self.graph, "node", tensor_name)
        return producer

    def find_consumers(self, tensor_name: str) -> list[NodeProto]:
        """The nodes that read the tensor, each as often as it does."""
        return [node for node in self.graph.node for name in node.input[:] if name == tensor_name]

    def find_consumer(self, tensor_name: str) -> NodeProto | None:
        consumers = self.find_consumers(tensor_name)
        if len(consumers) > 1:
            warnings.warn(f"{tensor_name!r} has several consumers; taking the first", stacklevel=2)
        return consumers[0] if consumers else None

    def find_direct_successors(self, node: NodeProto) -> list[NodeProto] | None:
        return [user for name in node.output if name for user in self.find_consumers(name)] or None

    def find_direct_predecessors(self, node: NodeProto) -> list[NodeProto] | None:
        producers = map(self.find_producer, node.input)
        return [producer for producer in producers if producer is not None] or None

    def find_upstream(
        self,
        tensor_name: str,
        finder_fxn: Callable[[NodeProto], bool],
        keep_if_not_found: bool = False,
    ) -> list[NodeProto]:
        """The producers along each first input, up to the first that `finder_fxn` accepts."""
        visited = []
        node = self.find_producer(tensor_name)
        while node is not None:
            visited.append(node)
            if finder_fxn(node):
                return visited
            node = self.find_producer(node.input[0]) if node.input else None
        return visited if keep_if_not_found else []

    def is_fork_node(self, node: NodeProto) -> bool:
        """Whether the node's results are read more than once, by nodes or as graph outputs."""
        outputs = sum(output.name in node.output for output in self.graph.output)
        return outputs + len(self.find_direct_successors(node) or ()) > 1

    def is_join_node(self, node: NodeProto) -> bool:
        """Whether more than one of the node's inputs comes from a node or a graph input."""
        ports = [port.name for port in self.graph.input if port.name in node.input]
        inputs = sum(self._index.find(self.graph, "initializer", name) is None for name in ports)
        return inputs + len(self.find_direct_predecessors(node) or ()) > 1

    def get_tensor_fanout(self, tensor_name: str) -> int:
        return sum(tensor_name in node.input for node in self.graph.node)

    def get_nodes_by_op_type(self, op_type: str) -> list[NodeProto]:
        return [node for node in self.graph.node if node.op_type == op_type]

    def get_finn_nodes(self) -> list[NodeProto]:
        return [node for node in self.graph.node if _is_finn_node(node)]

    def get_non_finn_nodes(self) -> list[NodeProto]:
        return [node for node in self.graph.node if not _is_finn_node(node)]

    def get_node_index(self, node: NodeProto) -> int | None:
        return next((index for index, other in enumerate(self.graph.node) if other == node), None)

    def get_node_from_name(self, node_name: str) -> NodeProto | None:
        return next((node for node in self.graph.node if node.name == node_name), None)

    # Operator sets

    def get_opset_imports(self) -> dict[str, int]:
        return {entry.domain: entry.version for entry in self._model.opset_import}

    def set_opset_import(self, domain: str, version: int) -> None:
        existing = [entry for entry in self._model.opset_import if entry.domain == domain]
        for entry in existing or [self._model.opset_import.add(domain=domain)]:
            entry.version = version

    def get_customop_wrapper(self, node: NodeProto, fallback_customop_version: int = 1) -> Any:
        """The node's `CustomOp` at the version that the model imports, or else at the fallback."""
        imports = self.get_opset_imports()
        aliased = {canonical_domain(domain): version for domain, version in imports.items()}
        version = aliased.get(domain_of(node), fallback_customop_version)
        is_named = canonical_domain(node.domain)  # Else the import is that of ONNX's own operators.
        return wrap(node, imports.get(node.domain, version) if is_named else version)

    def _value_info(self, name: str, *, may_be_new: bool) -> ValueInfoProto | None:
        ports: list[ValueInfoProto] = self.graph.input[:] + self.graph.output[:]
        for port in ports:
            if port.name == name:
                return port
        info: ValueInfoProto | None = self._index.find(
            self.graph, "value_info", name, may_be_new=may_be_new
        )
        return info

    def _annotation(self, name: str, key: str) -> str | None:
        note = self._index.find(self.graph, "quantization_annotation", name)
        entries = () if note is None else note.quant_parameter_tensor_names[:]
        return next((entry.value for entry in entries if entry.key == key), None)

    def _annotate(self, name: str, key: str, text: str | None) -> None:
        note = self._index.find(self.graph, "quantization_annotation", name, may_be_new=True)
        if note is None:
            if text is None:
                return
            note = self.graph.quantization_annotation.add(tensor_name=name)
        entries = note.quant_parameter_tensor_names
        if text is None:
            edits.keep_only(entries, lambda entry: entry.key != key)
            return
        for entry in [entry for entry in entries if entry.key == key] or [entries.add(key=key)]:
            entry.value = text

    def _literal_annotation(self, name: str, key: str, kind: type[_Result]) -> _Result | None:
        text = self._annotation(name, key)
        if text is None:
            return None
        try:
            value = ast.literal_eval(text)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            value = None
        if not isinstance(value, kind):
            raise InputError(
                f"tensor {name!r}: {key} must be a literal {kind.__name__}, not {text[:80]!r}"
            )
        return value

    def _declare_initializers(self) -> None:
        graph = self.graph
        declared = {info.name for info in (*graph.input, *graph.value_info, *graph.output)}
        graph.value_info.extend(
            helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            for tensor in graph.initializer
            if tensor.name not in declared
        )

    def _narrow_float64(self) -> None:
        for tensor in self.graph.initializer:
            if tensor.data_type == TensorProto.DOUBLE:
                self.set_initializer(tensor.name, numpy_helper.to_array(tensor).astype(np.float32))

    def _transform_subgraphs(self, transformation: _Pass, cleanup: bool, preorder: bool) -> None:
        for node in self.graph.node:
            for graph in edits.subgraphs(node):
                inner = ModelWrapper(
                    ModelProto(
                        graph=graph,
                        ir_version=self._model.ir_version,
                        opset_import=self._model.opset_import,
                    )
                )
                graph.CopyFrom(
                    inner.transform(transformation, False, cleanup, True, preorder).graph
                )


def load_model(path: str | os.PathLike[str]) -> ModelWrapper:
    """The model exactly as stored. Raises InputError for a file that does not hold one."""
    return ModelWrapper(read_model(path), fix_missing_initializer_valueinfo=False)


def _copy_of(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def _is_finn_node(node: NodeProto) -> bool:
    return domain_of(node).startswith(("finn", "qonnx")) or bool(versions_of(node))
