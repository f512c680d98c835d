// A header in the folder where projects keep theirs.
#pragma once
#include <string>

struct Shape {
    __device__ virtual float area() const = 0;
};

struct Square : Shape {
    float side;
    __device__ explicit Square(float side) : side(side) {}
    __device__ float area() const override { return side * side; }
};

struct Strip : Shape {
    float length;
    __device__ explicit Strip(float length) : length(length) {}
    __device__ float area() const override { return length; }
};

inline std::string title()
{
    return "areas";
}
