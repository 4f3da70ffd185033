#include <iostream>
int main() { std::cout << "2.15.0\n"; }
