<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.dockline</groupId>
    <artifactId>dockline</artifactId>
    <version>0.1.0</version>
  </parent>

  <artifactId>dockline-cgroups</artifactId>
  <description>Readers and writers for cgroup v1 and v2</description>
</project>
