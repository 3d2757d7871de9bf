cmake_minimum_required(VERSION 3.13)
project(server C)

find_package(gyre 0.2 REQUIRED COMPONENTS tls)

add_executable(server server.c)
target_link_libraries(server PRIVATE gyre::gyre)

add_executable(tls_server tls_server.c)
target_link_libraries(tls_server PRIVATE gyre::tls)
