"""Loading, saving and asking simple questions of ONNX models."""
