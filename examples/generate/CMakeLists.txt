cmake_minimum_required(VERSION 3.18)
project(generate CXX)

find_package(smollm2 REQUIRED)

add_executable(generate generate.cpp)
target_compile_features(generate PRIVATE cxx_std_17)
target_link_libraries(generate smollm2::smollm2)
