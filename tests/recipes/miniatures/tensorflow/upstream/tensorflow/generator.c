#include <stdio.h>
int main(void) { puts("2.15.0"); }
