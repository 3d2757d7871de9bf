cmake_minimum_required(VERSION 3.13)
project(server C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(gyre REQUIRED IMPORTED_TARGET gyre)

add_executable(server server.c)
target_link_libraries(server PRIVATE PkgConfig::gyre)
