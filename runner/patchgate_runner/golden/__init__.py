"""Golden cases: inputs with the output that a program should give for them."""
