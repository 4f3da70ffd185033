int answer(void) { return 42 + EXTRA; }
