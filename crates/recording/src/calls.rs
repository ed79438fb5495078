//! The names under which gpuleak counts the calls that can explain why arrays stay alive.

/// Memory was exported to another process.
pub const IPC_EXPORT: &str = "cuIpcGetMemHandle";
/// A backward pass put gradients with a graph of their own in `.grad`.
pub const CREATE_GRAPH: &str = "backward(create_graph=True)";
/// `autograd.grad` made gradients with a graph of their own, which only a later backward pass frees.
pub const HIGHER_ORDER_GRAD: &str = "grad(create_graph=True)";
