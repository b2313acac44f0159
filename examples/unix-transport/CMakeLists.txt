cmake_minimum_required(VERSION 3.22)
project(psbench-unix LANGUAGES CXX)

find_package(psbench 0.3 REQUIRED)
psbench_add_transport(unix unix_transport.cpp)
install(TARGETS psbench-unix LIBRARY DESTINATION lib/psbench)
