int acl_has_kernel(void) { return 1; }
