cmake_minimum_required(VERSION 3.22)
project(a_plugin LANGUAGES C)

find_package(aicf REQUIRED)
aicf_add_plugin(old SOURCES plugin.c)
