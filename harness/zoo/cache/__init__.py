"""Where downloads and built models are kept. Importing this does not load onnx."""
