<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.dockline</groupId>
    <artifactId>dockline</artifactId>
    <version>0.1.0</version>
  </parent>

  <artifactId>dockline-test</artifactId>
  <description>Tests through the socket, and the benchmark</description>

  <dependencies>
    <dependency>
      <groupId>io.dockline</groupId>
      <artifactId>dockline-api</artifactId>
      <version>${project.version}</version>
    </dependency>
  </dependencies>
</project>
