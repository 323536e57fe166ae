# cmake -S examples/cmake -B build -DCMAKE_PREFIX_PATH=/where/you/unpacked/wick
cmake_minimum_required(VERSION 3.18)
project(predict CXX)

find_package(wick 0.1 REQUIRED)

add_executable(predict predict.cc)
target_link_libraries(predict PRIVATE wick::wick)
