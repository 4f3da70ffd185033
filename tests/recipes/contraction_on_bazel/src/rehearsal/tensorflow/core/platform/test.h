#include "gtest/gtest.h"  // in place of TensorFlow's, which needs most of its platform library
