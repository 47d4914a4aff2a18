"""Memory plans: graph -> tasks (`lowering`) -> steps (`ordering`) -> lifetimes -> offsets (`packing`)."""
