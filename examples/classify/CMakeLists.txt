cmake_minimum_required(VERSION 3.18)
project(classify C)

find_package(resnet50 REQUIRED)
find_path(STB_FOLDER stb_image.h PATH_SUFFIXES stb REQUIRED)

add_executable(classify classify.c)
target_compile_features(classify PRIVATE c_std_99)
target_include_directories(classify SYSTEM PRIVATE "${STB_FOLDER}")
target_link_libraries(classify resnet50::resnet50 $<$<BOOL:${UNIX}>:m>)
