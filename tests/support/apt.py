"""An index for apt, with the names, versions and exact dependencies that NVIDIA gives TensorRT's packages."""

VERSIONS = (
    "10.1.0.27-1+cuda12.4",
    "10.9.0.34-1+cuda11.8",
    "10.9.0.34-1+cuda12.8",
    "10.14.1.48-1+cuda12.9",
    "10.14.1.48-1+cuda13.0",
    "10.15.1.29-1+cuda13.1",
)
DEPENDS = {
    "libnvinfer10": [],
    "libnvinfer-plugin10": ["libnvinfer10"],
    "libnvonnxparsers10": ["libnvinfer10"],
    "libnvinfer-headers-dev": [],
    "libnvinfer-dev": ["libnvinfer10", "libnvinfer-headers-dev"],
    "libnvinfer-plugin-dev": ["libnvinfer-plugin10", "libnvinfer-dev"],
    "libnvonnxparsers-dev": ["libnvonnxparsers10", "libnvinfer-dev"],
}


def write_index(folder):
    folder.mkdir(parents=True)
    entries = (
        f"Package: {name}\nVersion: {version}\nArchitecture: all\nFilename: ./{name}.deb\nSize: 1\n"
        f"Depends: {', '.join(f'{each} (= {version})' for each in needs)}\n"
        for name, needs in DEPENDS.items()
        for version in VERSIONS
    )
    (folder / "Packages").write_text("\n".join(entries))
    return folder
